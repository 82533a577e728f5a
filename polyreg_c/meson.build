cc = meson.get_compiler('c')

bounds_check = get_option('boundscheck') ? 'True' : 'False'
cython_args = [
  '-3', '-X', 'boundscheck=@0@,initializedcheck=@0@'.format(bounds_check),
  '-X', 'wraparound=False,cdivision=True,auto_pickle=False,freethreading_compatible=True',
  '-X', 'optimize.use_switch=False',
]

# Double-double arithmetic needs every rounding to happen as written, so the compiler may not
# fuse operations by itself. The other two flags change no value; they let loops vectorize.
prefix = cc.get_id() == 'clang-cl' ? '/clang:' : ''
c_args = []
levels = {'baseline': []}
if cc.get_id() != 'msvc'
  foreach flag : ['-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math']
    c_args += prefix + flag
  endforeach
  if host_machine.cpu_family() == 'x86_64'
    # A short loop that happens to cross a cache line runs a third slower.
    c_args += cc.get_supported_arguments(prefix + '-falign-loops=32')
    avx2 = [prefix + '-mavx2', prefix + '-mfma']
    if cc.get_id() == 'gcc' and host_machine.system() == 'windows'
      # GCC does not align the Windows stack for wide vectors.
      avx2 += '-Wa,-muse-unaligned-vector-move'
    endif
    avx512 = avx2
    foreach flag : ['-mavx512f', '-mavx512dq', '-mavx512vl', '-mprefer-vector-width=512']
      avx512 += prefix + flag
    endforeach
    levels += {'avx2': avx2, 'avx512': avx512}
  endif
endif

modules = {'cpu': {'source': 'cpu.pyx', 'flags': []}}
foreach level, flags : levels
  modules += {level: {'source': 'kernels.pyx', 'flags': flags}}
endforeach

foreach name, module : modules
  py.extension_module(
    name, module['source'],
    cython_args: cython_args + ['--module-name', 'polyreg._kernels.' + name],
    c_args: c_args + module['flags'],
    include_directories: 'include',
    dependencies: cc.find_library('m', required: false),
    limited_api: '3.11',
    install: true,
    subdir: 'polyreg/_kernels',
  )
endforeach

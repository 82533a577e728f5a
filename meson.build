project(
  'polyreg', 'c', 'cython',
  version: '0.2.0',
  license: 'BSD-3-Clause',
  meson_version: '>=1.3',
  # Only wheels for distribution use the limited API, which free-threaded Python does not have.
  default_options: ['buildtype=release', 'c_std=c11', 'python.allow_limited_api=false'],
)

py = import('python').find_installation(pure: false)

subdir('polyreg_c')
install_subdir(
  'src/polyreg',
  install_dir: py.get_install_dir(),
  exclude_directories: [
    '__pycache__',
    '_basis/__pycache__',
    '_batch/__pycache__',
    '_data/__pycache__',
    '_estimators/__pycache__',
    '_export/__pycache__',
    '_gram/__pycache__',
    '_kernels/__pycache__',
    '_model_selection/__pycache__',
    '_results/__pycache__',
    '_serialization/__pycache__',
    '_solvers/__pycache__',
    '_utils/__pycache__',
    'dask/__pycache__',
    'plot/__pycache__',
  ],
)

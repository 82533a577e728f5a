#!/usr/bin/env bash
# Build wheels from the last commit, and test them on the platforms that x86_64 Linux can emulate.
#
# Usage: tools/platforms.sh [PLATFORM ...]   (default: all)
#
#   python311, python315   the manylinux abi3 wheel; all tests
#   oldest                 the same wheel with the oldest supported NumPy and scikit-learn
#   free_threaded          a wheel for free-threaded Python; all tests
#   cpus                   older x86 CPUs, under Debian's qemu-user
#   source                 installation from the sdist and from a git URL
#   clang                  a build by Debian's clang
#   arm                    aarch64, with Debian's gcc-aarch64-linux-gnu and qemu-user
#   windows                Windows, with Debian's gcc-mingw-w64-x86-64 and wine
#
# Needs micromamba. Environment variables:
#   WORK_DIRECTORY   keeps the environments and the wheels for later runs
#   PYTEST_ADDOPTS   further options for pytest, such as "-m cpu_levels"
set -euo pipefail

all_platforms=(python311 python315 oldest free_threaded cpus source clang arm windows)
[ $# -gt 0 ] || set -- "${all_platforms[@]}"
for platform in "$@"; do
  if [[ " ${all_platforms[*]} " != *" $platform "* ]]; then
    echo "unknown platform '$platform'; expected one of: ${all_platforms[*]}" >&2
    exit 2
  fi
done

project_directory=$(cd "$(dirname "$0")/.." && pwd)
if [ -z "${WORK_DIRECTORY:-}" ]; then
  WORK_DIRECTORY=$(mktemp -d)
  trap 'rm -rf "$WORK_DIRECTORY"' EXIT
fi
mkdir -p "$WORK_DIRECTORY"
cd "$WORK_DIRECTORY"
work_directory=$PWD
# Everything that is built from the sources. It is reused while the commit stays the same.
build_directory=$work_directory/build-$(git -C "$project_directory" rev-parse --short HEAD)
source_directory=$build_directory/source
tests_directory=$source_directory/tests

export PIP_DISABLE_PIP_VERSION_CHECK=1
unset OPENBLAS_CORETYPE POLYREG_CPU PYTHONPATH
if [ -d "$project_directory/../shared/data" ]; then
  export POLYREG_DATA=${POLYREG_DATA:-$project_directory/../shared/data}
fi

numerical_requirements=(numpy scipy hypothesis mpmath pytest)
pytest_arguments=(-m pytest -q -p no:cacheprovider)

create_environment() { # name, micromamba arguments
  [ -d "$1" ] || micromamba create -qy -p "$work_directory/$1" -c conda-forge "${@:2}"
}

build_sdist() {
  [ ! -d "$source_directory" ] || return 0
  python311/bin/python -m build --sdist -o "$build_directory" "$project_directory" >/dev/null
  mkdir "$source_directory"
  tar -xf "$build_directory"/*.tar.gz -C "$source_directory" --strip-components=1
}

build_abi3_wheel() { # name of the output directory, pip arguments
  ! compgen -G "$build_directory/$1/*.whl" >/dev/null || return 0
  # meson-python needs patchelf on the PATH: pip has no wheel of it for a cross-built platform.
  PATH=$PATH:$work_directory/python311/bin \
    python311/bin/python -m pip wheel -q --no-deps -w "$build_directory/$1" \
    "$build_directory"/*.tar.gz -C setup-args=-Dpython.allow_limited_api=true "${@:2}"
}

repair_wheel() { # names of the input and output directories
  PATH=$work_directory/python311/bin:$PATH \
    auditwheel repair -w "$build_directory/$2" "$build_directory/$1"/*.whl
}

build_manylinux_wheel() {
  build_abi3_wheel linux
  repair_wheel linux manylinux
  python311/bin/abi3audit --strict "$build_directory"/manylinux/*.whl
}

install_wheel() { # environment, name of the wheel's directory, "[extras]" or "", requirements
  local wheels=("$build_directory/$2"/*.whl)
  "$1/bin/python" -m pip install -q --force-reinstall --no-deps "${wheels[0]}"
  "$1/bin/python" -m pip install -q --only-binary :all: "${wheels[0]}$3" "${@:4}"
}

install_cross_built_wheel() { # site directory, name of the wheel's directory, pip arguments
  rm -rf "$1"
  python311/bin/python -m pip install -q --only-binary :all: --target "$1" "${@:3}" \
    "$build_directory/$2"/*.whl "${numerical_requirements[@]}"
}

assert_cpu_level() { # pattern of the level, the command that starts Python
  "${@:2}" -c "import polyreg; polyreg.show_config()" | grep "kernels  $1 "
}

run_all_tests() { # environment
  "$1/bin/python" -c "import polyreg; polyreg.show_config()"
  "$1/bin/python" "${pytest_arguments[@]}" "$tests_directory"
}

run_numerical_tests() { # prefix of absolute paths, the command that starts Python
  "${@:2}" "${pytest_arguments[@]}" -m cpu_levels "$1$tests_directory"
}

write_cross_file() { # name, compiler prefix, system, CPU
  chmod +x "$1-python"
  cat >"$1.ini" <<END
[binaries]
c = '$2-gcc'
strip = '$2-strip'
python = '$work_directory/$1-python'
[host_machine]
system = '$3'
cpu_family = '$4'
cpu = '$4'
endian = 'little'
END
}

check_python311() {
  build_manylinux_wheel
  install_wheel python311 manylinux "[test]"
  run_all_tests python311
}

check_python315() {
  build_manylinux_wheel
  create_environment python315 'python=3.15.*=*_cp315' pip
  install_wheel python315 manylinux "[test]"
  run_all_tests python315
}

check_oldest() {
  local min_numpy_version
  min_numpy_version=$(
    sed -n 's/^dependencies = \["numpy>=\(.*\)"\]/\1/p' "$source_directory/pyproject.toml"
  )
  build_manylinux_wheel
  create_environment oldest python=3.11 pip
  install_wheel oldest manylinux "[test]" \
    "numpy==$min_numpy_version.*" "scikit-learn==1.6.*" "pyarrow<21"
  run_all_tests oldest
}

check_free_threaded() {
  create_environment free_threaded 'python=3.14.*=*_cp314t' pip
  free_threaded/bin/python -m pip wheel -q --no-deps -w "$build_directory/linux_free_threaded" \
    "$build_directory"/*.tar.gz
  repair_wheel linux_free_threaded free_threaded
  # The extra "test" includes polars, which has no free-threaded wheels.
  install_wheel free_threaded free_threaded "[plot,progress,dask]" \
    "${numerical_requirements[@]}" pandas pyarrow scikit-learn statsmodels xarray
  free_threaded/bin/python -c "import sys, polyreg; assert not sys._is_gil_enabled()"
  run_all_tests free_threaded
}

check_emulated_cpu() { # qemu CPU model, expected level
  local python=(qemu-x86_64 -cpu "$1,check=off" python311/bin/python)
  assert_cpu_level "$2" "${python[@]}"
  POLYREG_CPU=$2 "${python[@]}" "${pytest_arguments[@]}" "$tests_directory/kernels"
}

check_cpus() {
  build_manylinux_wheel
  install_wheel python311 manylinux "" "${numerical_requirements[@]}"
  check_emulated_cpu SandyBridge baseline
  check_emulated_cpu Haswell avx2
}

check_source() {
  for requirement in "$build_directory"/*.tar.gz "git+file://$project_directory"; do
    python311/bin/python -m venv --clear source_install
    source_install/bin/pip install -q "$requirement"
    source_install/bin/python "$source_directory/examples/quickstart.py"
  done
}

check_clang() {
  CC=clang build_abi3_wheel clang
  install_wheel python311 clang "" "${numerical_requirements[@]}"
  run_numerical_tests "" python311/bin/python
}

check_arm() {
  CONDA_OVERRIDE_GLIBC=2.36 create_environment arm --platform linux-aarch64 python=3.11
  cat >arm-python <<END
#!/bin/sh
exec qemu-aarch64 -L /usr/aarch64-linux-gnu "$work_directory/arm/bin/python" "\$@"
END
  write_cross_file arm aarch64-linux-gnu linux aarch64
  _PYTHON_HOST_PLATFORM=linux-aarch64 \
    build_abi3_wheel arm -C "setup-args=--cross-file=$work_directory/arm.ini"
  install_cross_built_wheel arm-site arm --platform={linux,manylinux2014,manylinux_2_28}_aarch64
  PYTHONPATH=$work_directory/arm-site assert_cpu_level baseline ./arm-python
  PYTHONPATH=$work_directory/arm-site run_numerical_tests "" ./arm-python
}

check_windows() {
  CONDA_OVERRIDE_WIN=10 create_environment windows --platform win-64 python=3.11
  export WINEPREFIX=$work_directory/wine
  export WINEDEBUG=-all
  export WINEDLLOVERRIDES=ucrtbase=n,b
  wine wineboot --init >/dev/null 2>&1
  ln -sfn include windows/Include
  # Under wine, Python needs pipes as its standard streams, and meson needs Unix paths from it.
  cat >windows-python <<END
#!/bin/bash
set -o pipefail
true | wine "$work_directory/windows/python.exe" "\$@" 2>&1 | sed -u 's|Z:||g; s|\\\\\\\\|/|g; s|\r||'
END
  write_cross_file windows x86_64-w64-mingw32 windows x86_64
  _PYTHON_HOST_PLATFORM=win-amd64 \
    build_abi3_wheel windows -C "setup-args=--cross-file=$work_directory/windows.ini"
  # Later wheels of hypothesis need bcryptprimitives.dll, which wine 8 lacks.
  install_cross_built_wheel windows/Lib/site-packages windows --platform=win_amd64 colorama \
    "hypothesis<6.180"
  echo "import sys; sys.modules['_wmi'] = None" >windows/Lib/site-packages/sitecustomize.py
  assert_cpu_level "avx[0-9]*" ./windows-python
  run_numerical_tests Z: ./windows-python
}

create_environment python311 python=3.11 pip patchelf
python311/bin/python -m pip install -q abi3audit auditwheel build
build_sdist

for platform in "$@"; do
  echo "== $platform"
  "check_$platform"
done
echo "passed: $*"

# shellcheck shell=bash
# Builds the wheel that carries its shared libraries, and tests pip's installs. Sourced by ./dev.

# Compiled into the program, so that no bundled file stands for them.
header_packages=(
  cppzmq-dev libcli11-dev libeigen3-dev libfast-float-dev libmsgpack-cxx-dev nlohmann-json3-dev
)

# pip and build copy the sources into a temporary folder. With these settings, the copy compiles
# as build/ does, and so is found in the compiler cache. For a subshell, which removes the folder.
share_compiler_cache() {
  TMPDIR=$(mktemp -d)
  trap 'rm -rf "$TMPDIR"' EXIT
  export TMPDIR CCACHE_BASEDIR=$TMPDIR CCACHE_NOHASHDIR=1 SKBUILD_BUILD_DIR=build
  export CXX=${CXX:-c++} CMAKE_ARGS=${CI:+-DGLMFEED_WERROR=ON}
  if command -v ccache >/dev/null; then export CMAKE_CXX_COMPILER_LAUNCHER=ccache; fi
}

# add_licences FOLDER adds to an unpacked wheel the licences of all that is not ours.
add_licences() {
  local folder package bundled
  folder=$(echo "$1"/*.dist-info)/licenses/bundled
  # auditwheel puts a hash into each library's name.
  bundled=$(find "$1/glmfeed.libs" -type f -printf '*/%f\n' | sed -E 's/-[0-9a-f]{8}\./\./' |
    xargs -d '\n' dpkg-query --search | cut -d : -f 1 | sort -u)
  for package in $bundled "${header_packages[@]}"; do
    install -D -m 644 "/usr/share/doc/$package/copyright" "$folder/$package.txt"
  done
  # Debian's files refer to these for the full texts.
  cp --recursive --dereference /usr/share/common-licenses "$folder"
  cp .venv/lib/python*/site-packages/nanobind-*.dist-info/licenses/LICENSE "$folder/nanobind.txt"
}

make_wheel() (
  command -v dpkg-query >/dev/null || fail "a wheel takes its libraries' licences from dpkg"
  need_build_tools
  need_binding_tools
  need_python requirements-wheel.txt
  share_compiler_cache
  # The wheel is built from the source archive, which shows that the archive is whole.
  .venv/bin/python -m build --no-isolation --outdir "$TMPDIR/built" . >&2
  env "PATH=$PWD/.venv/bin:$PATH" auditwheel repair "$TMPDIR"/built/*.whl -w "$TMPDIR/repaired" >&2
  .venv/bin/wheel unpack --dest "$TMPDIR/unpacked" "$TMPDIR"/repaired/*.whl >/dev/null
  add_licences "$TMPDIR"/unpacked/*
  rm -rf dist
  mkdir dist
  .venv/bin/wheel pack --dest-dir dist "$TMPDIR"/unpacked/* >/dev/null
  mv "$TMPDIR"/built/*.tar.gz dist
  du -h dist/* >&2
)

test_package() (
  share_compiler_cache
  # One process, so that each way of installing is taken once.
  .venv/bin/pytest tests/package
)

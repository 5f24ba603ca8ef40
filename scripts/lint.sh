#!/usr/bin/env bash
# Checks every source ("lint"), or reformats them ("format"). Run it through ./dev.
set -euo pipefail
source scripts/stages.sh

tools=build/lint-tools/bin
list() { git ls-files --cached --others --exclude-standard -- "$@"; }
mapfile -t cpp_files < <(list '*.cpp' '*.hpp' '*.inc' '*.h' '*.cu' '*.cuh')
mapfile -t scripts < <(list '*.sh' dev .ci/run)

if [[ $1 == format ]]; then
  clang-format -i "${cpp_files[@]}"
  .venv/bin/ruff check --quiet --select I --fix
  .venv/bin/ruff format --quiet
  exit
fi

check_scripts_and_format() {
  clang-format --dry-run --Werror "${cpp_files[@]}"
  shellcheck --external-sources "${scripts[@]}"
  .venv/bin/ruff format --check
  .venv/bin/ruff check
  .venv/bin/mypy
}

# The largest units go first, so that the cores finish together.
tidy() {
  sed -n 's/^ *"file": "\(.*\)",\?$/\1/p' build/lint/compile_commands.json | sort -u |
    xargs -d '\n' ls -S |
    xargs -d '\n' -P "$(nproc)" -n 1 "$tools/clang-tidy" -p build/lint --config-file=.clang-tidy \
      --quiet --extra-arg=-Wno-ignored-optimization-argument \
      --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-deprecated-declarations \
      2> >(grep -v 'warnings\? generated\.$' >&2)
}

stage "format and scripts" check_scripts_and_format
stage includes .venv/bin/python scripts/check_includes.py "$tools/clang-22" build/lint
stage clang-tidy tidy
echo "lint: no findings"

# shellcheck shell=bash
# Times the stages of a long command, also into the file $GLMFEED_STAGE_TIMES. Sourced by ./dev.

# stage NAME COMMAND...
stage() {
  local name=$1 began=$SECONDS
  shift
  echo "== $name"
  "$@"
  printf '== %s: %d s\n' "$name" $((SECONDS - began)) | tee -a "${GLMFEED_STAGE_TIMES:-/dev/null}"
}

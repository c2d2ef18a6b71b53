# shellcheck shell=bash
# What the benchmarks share. Each works in the folder $home, with PostgreSQL databases of its own.
# shellcheck source=tests/install.sh
source "$(dirname "$0")/../tests/install.sh"
[[ -n ${TALLYLINE:-} && -n ${TEST_POSTGRES_URL:-} ]] || die "start this as: benches/run $(basename "$0")"
export GIT_CONFIG_GLOBAL=/dev/null no_proxy=127.0.0.1 NO_PROXY=127.0.0.1
export SSL_CERT_FILE=$TEST_CERTIFICATES/ca.pem GIT_SSL_CAINFO=$TEST_CERTIFICATES/ca.pem
export GIT_{AUTHOR,COMMITTER}_NAME=Benchmark GIT_{AUTHOR,COMMITTER}_EMAIL=benchmark@example.invalid

home=$(mktemp -d) database=bench_$$ controller=''
export postgres=$TEST_POSTGRES_URL/$database postgres_state=$TEST_POSTGRES_URL/${database}_state
psql -Xq "$TEST_POSTGRES_URL/postgres" -c "CREATE DATABASE $database" -c "CREATE DATABASE ${database}_state"
clean_up() {
  stop_controller || true
  psql -Xq "$TEST_POSTGRES_URL/postgres" -c "DROP DATABASE $database" -c "DROP DATABASE ${database}_state"
  rm -rf "$home"
}
trap clean_up EXIT
cd "$home" || exit

# define KIND NAME SPEC
define() {
  printf -- '---\napiVersion: tallyline/v1\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n' "$@"
}

commit() {
  git add -A
  git -c gc.auto=0 commit -qm change
}

# measure LABEL EXIT_CODE ARGUMENTS...: the best of REPEAT (3) runs, with its CPU time and its peak memory.
measure() {
  local code
  for _ in $(seq "${REPEAT:-3}"); do
    code=0
    /usr/bin/time -q -a -o "$home/times" -f '%e %U %S %M' "$TALLYLINE" "${@:3}" >"$home/output" 2>&1 || code=$?
    [[ $code -eq $2 ]] || die "$1 exited with $code: $(tail -n 5 "$home/output")"
  done
  sort -n "$home/times" | awk -v label="$1" 'NR == 1 { printf "%-56s %6.2f s, %6.2f s of CPU, %5d MB\n", label, $1, $2 + $3, $4 / 1024 }'
  rm "$home/times"
}

# await COMMAND...
await() {
  local deadline=$((SECONDS + 900))
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "gave up on: $*"$'\n'"$(tail "$home/log")"
    sleep 0.1
  done
}

logs() { await grep -- "$1" "$home/log"; }

# start_controller ARGUMENTS...: sets $address.
start_controller() {
  "$TALLYLINE" serve --listen 127.0.0.1:0 "$@" 2>"$home/log" &
  controller=$!
  logs 'listening on'
  address=$(grep -om1 'http://127.0.0.1:[0-9]*$' "$home/log")
  export address
}

stop_controller() {
  [[ -z $controller ]] || { kill "$controller" && wait "$controller"; }
  controller=''
}

# The controller's CPU time so far, in milliseconds.
cpu_time() { awk -v hertz="$(getconf CLK_TCK)" '{ print ($14 + $15) * 1000 / hertz }' "/proc/$controller/stat"; }

# shellcheck shell=bash
# Installs what the tests need, or says what to install.

die() {
  echo "error: $*" >&2
  exit 1
}

install_packages() {
  local as_root=()
  [[ $EUID -eq 0 ]] || as_root=(sudo -n)
  echo "Installing $*" >&2
  { "${as_root[@]}" apt-get update -qq && "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$@"; } >&2 ||
    die "could not install $*. Install your system's equivalent, and run this again."
}

# need PROGRAM DEBIAN_PACKAGE
need() {
  command -v "$1" >/dev/null || install_packages "$2"
}

need_build_tools() {
  command -v cargo >/dev/null || die "Rust is missing. Install it from https://rustup.rs, and run this again."
  need cc build-essential
  need git git
  need pkg-config pkg-config
  pkg-config --exists openssl || install_packages libssl-dev
}

need_postgres() {
  command -v initdb >/dev/null && return
  compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || install_packages postgresql
  PATH=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1):$PATH
}

# install_from_conda PREFIX CONDA_FORGE_PACKAGE, for what Debian lacks.
install_from_conda() {
  local conda
  conda=$(command -v micromamba mamba conda | head -n 1) || true
  [[ -n $conda ]] || die "$2 is missing. Put micromamba on your PATH, and run this again."
  echo "Installing $2" >&2
  "$conda" create -q -y -p "$1" -c conda-forge "$2" >&2 || die "could not install $2 from conda-forge."
}

# need_from_conda PROGRAM CONDA_FORGE_PACKAGE
need_from_conda() {
  command -v "$1" >/dev/null && return
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/tallyline/$1
  [[ -x $prefix/bin/$1 ]] || install_from_conda "$prefix" "$2"
  PATH=$PATH:$prefix/bin
}

# It brings a Java of its own.
need_trino() {
  TRINO_PREFIX=${XDG_CACHE_HOME:-$HOME/.cache}/tallyline/trino-server
  [[ -d $TRINO_PREFIX/opt/trino-server/lib ]] || install_from_conda "$TRINO_PREFIX" trino-server=434
}

# The tests start it themselves, with the Python that Debian's packages are for.
need_smtp_server() {
  /usr/bin/python3 -c 'import aiosmtpd' 2>/dev/null || install_packages python3-aiosmtpd
}

# It is unpacked, not installed, since older Debian ships it with the Prometheus server, which would then be started.
need_promtool() {
  command -v promtool >/dev/null && return
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/tallyline/promtool
  if [[ ! -x $prefix/usr/bin/promtool ]]; then
    mkdir -p "$prefix"
    (cd "$prefix" && { apt-get download -qq promtool 2>/dev/null || apt-get download -qq prometheus; } && dpkg-deb -x ./*.deb .) >&2 ||
      die "promtool is missing. Run apt-get update, or put promtool on your PATH, and run this again."
  fi
  PATH=$PATH:$prefix/usr/bin
}

# need_from_npm FOLDER PACKAGE. It sets npm_modules.
need_from_npm() {
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/tallyline/$1
  npm_modules=$prefix/node_modules
  need npm npm
  [[ -d $npm_modules/${2%@*} ]] && return
  mkdir -p "$prefix"
  npm install --silent --no-save --prefix "$prefix" "$2" >&2 || die "could not install $2 with npm."
}

# Chromium with its driver, and axe-core, which audits pages for accessibility.
need_browser() {
  need chromedriver chromium-driver
  need_from_npm axe axe-core@4
  export TEST_AXE=$npm_modules/axe-core/axe.min.js
}

# The server behind the YAML support of VS Code, Neovim, Helix and others.
need_language_server() {
  need_from_npm yaml-language-server yaml-language-server@1.25
  export TEST_YAML_LANGUAGE_SERVER=$npm_modules/.bin/yaml-language-server
}

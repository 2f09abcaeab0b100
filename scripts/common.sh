# shellcheck shell=bash
# Set-up that the scripts share, for Debian and Ubuntu. Sourcing it changes to the checkout.
#   ZIA_BUILD          the build directory (default: build)
#   ZIA_CMAKE_OPTIONS  more options for cmake
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

build_dir=$(realpath -m "${ZIA_BUILD:-build}")
export ZIA_BIN=$build_dir/bin
# Debian's python3-* packages belong to this interpreter, whichever is first on PATH.
export python=/usr/bin/python3

as_root() {
	if ((EUID == 0)); then
		"$@"
	elif command -v sudo >/dev/null; then
		sudo env "PATH=$PATH" "ZIA_BIN=$ZIA_BIN" PYTHONDONTWRITEBYTECODE=1 "$@"
	else
		echo "This step needs root, and there is no sudo. Run it as root: $*" >&2
		exit 1
	fi
}

need_packages() {
	local package missing=()

	if ! command -v dpkg-query >/dev/null; then
		echo "Not Debian or Ubuntu: assuming that you have the equivalents of $*" >&2
		return
	fi
	for package; do
		dpkg-query -Wf '${db:Status-Status}\n' "$package" 2>/dev/null | grep -x installed >/dev/null ||
			missing+=("$package")
	done
	((${#missing[@]})) || return 0
	echo "Installing ${missing[*]}" >&2
	# One broken third-party source fails the update, and need not fail the installation.
	as_root apt-get update -qq >&2 || true
	as_root env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

need_build_packages() {
	need_packages gcc libc6-dev make cmake pkgconf fuse3 libfuse3-dev libssl-dev libsodium-dev \
		libjansson-dev libinih-dev libsystemd-dev uthash-dev
}

configure() {
	local options

	need_build_packages
	read -ra options <<<"${ZIA_CMAKE_OPTIONS:-}"
	cmake -B "$build_dir" --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF \
		"${options[@]}" >&2
}

build() {
	configure
	echo "Building in $build_dir" >&2
	cmake --build "$build_dir" --parallel "$(nproc)" >&2
}

# The crates need Rust 1.82. Debian 12 and Ubuntu 24.04 package a newer one under another name.
need_cargo() {
	local version package

	version=$(cargo --version 2>/dev/null | cut -d' ' -f2) || true
	printf '%s\n' 1.82 "$version" | sort -CV && return
	need_packages ca-certificates
	as_root apt-get update -qq >&2 || true
	for package in cargo-web cargo-1.85 cargo; do
		[[ $(apt-cache madison "$package") ]] && break
	done
	need_packages "$package"
	PATH=/usr/lib/rust-1.85/bin:/usr/bin:$PATH
}

# need_crate NAME VERSION: builds a program from its Rust crate, as .tools/bin/NAME.
need_crate() {
	[[ -x .tools/bin/$1 ]] && return
	need_cargo
	echo "Building $1 $2 in .tools" >&2
	cargo install --quiet --locked --root .tools "$1@$2"
}

need_test_tools() {
	need_build_packages
	need_packages python3-pytest python3-pytest-timeout python3-pytest-xdist python3-cryptography \
		python3-nacl python3-hypothesis python3-dbusmock dbus-daemon bindfs e2fsprogs git \
		iproute2 mount nftables sqlite3 attr rsync strace syncthing
	need_crate fsx 0.3.2
}

# The tests make loop devices, namespaces and processes of another user.
run_pytest() {
	as_root "$python" -m pytest -p no:cacheprovider "$@"
}

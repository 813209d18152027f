# The remote end of a transfer, on top of library.sh. A folder is canonical, and a name starts with `./`.
# shellcheck shell=sh disable=SC2154,SC2015

plain() { enter "$1" && [ -f "$2" ] && [ ! -h "$2" ] && [ -r "$2" ]; }
vacant() { enter "$1" && [ ! -e "$2" ] && [ ! -h "$2" ]; }
fail() { m "$1"; exit 1; }

# Prints `KIND MODE SIZE PATH`, a NUL, a link's target and a NUL for each entry.
scan() {
    enter "$1" || fail changed
    if find . -prune -printf '' >/dev/null 2>&1; then
        find "$2" -type d \( -name .git -o ! -readable -o ! -executable \) -prune -printf 'o 0 0 %p\0\0' \
            -o -printf '%y %m %s %p\0%l\0'
    else
        # shellcheck disable=SC2016
        find "$2" \( ! -name .git -o -prune \) -exec sh -c 'for f do
            if [ -h "$f" ]; then y=l; elif [ -d "$f" ]; then y=d; elif [ -f "$f" ]; then y=f; else y=o; fi
            s=$(stat -c "%a %s" "$f" || stat -f "%Lp %z" "$f") || exit 1
            printf "%s %s %s\000" "$y" "$s" "$f"
            [ "$y" != l ] || readlink -n "$f" || exit 1
            printf "\000"
        done' sh {} +
    fi || fail failed
    m ok
}

# A substitution drops NULs, so this sees a key in UTF-16 too.
probe() {
    plain "$1" "$2" || { m changed; return; }
    case $(head -c 4096 <"$2") in *'PRIVATE KEY'*) head -c 4096 <"$2" ;; esac
    h=
    [ -z "$3" ] || h=$(checksum <"$2")
    m "ok${h%% *}"
}

small() {
    plain "$1" "$2" || fail changed
    head -c "$3" <"$2"
    h=$(checksum <"$2")
    m "ok${h%% *}"
}

large() {
    plain "$1" "$2" || fail changed
    before=$(status "$2")
    # Standard error is the pipe here: it is the one spare descriptor that has a name on every host.
    { h=$(tee /dev/fd/2 <"$2" 2>&1 >&3 | checksum); } 3>&1
    [ "$before" = "$(status "$2")" ] || fail changed
    m "ok${h%% *}"
}

# From here on, the scratch file $t goes when the shell does, and a part's bytes are error messages.
changing() {
    t=$1
    exec 2>&1
    umask 077
    set -C
    trap 'rm -f "$t"' EXIT
    trap 'exit 1' HUP INT PIPE TERM
}

make_folder() { vacant "$1" "$2" || fail changed; mkdir -m "$3" "$2" || fail failed; m ok; }
remove_folder() { enter "$1" || fail changed; rmdir "$2" || fail failed; m ok; }
remove() { enter "$1" || fail changed; rm -f "$2" || fail failed; m ok; }
make_link() { vacant "$1" "$2" || fail changed; ln -s -- "$3" "$2" || fail failed; m ok; }
set_mode() { plain "$1" "$2" || fail changed; chmod "$3" "$2" || fail failed; m ok; }

# FOLDER NAME `plain` or `vacant` MODE, the hash that $t has, and the one that it should have.
place() {
    [ -n "$6" ] && [ "${5%% *}" = "$6" ] || fail damaged
    "$3" "$1" "$2" || fail changed
    chmod "$4" "$t" && mv -f "$t" "$2" || fail failed
    m ok
}

# Like `place` up to the mode, and then a size. The hash is sent only after the second mark,
# since `head` may read ahead.
receive() {
    "$3" "$1" "$2" || fail changed
    true >"$t" || fail failed
    m ready
    h=$(head -c "$5" | { tee "$t" || echo incomplete; } | checksum)
    m staged
    read -r expected || exit 1
    place "$1" "$2" "$3" "$4" "$h" "$expected"
}

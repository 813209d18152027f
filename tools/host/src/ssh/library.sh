# shellcheck shell=sh disable=SC2046,SC2015,SC2086
# What a shell for file work can do. Paths are absolute. The argument is the root, where the shell stays.
root=$1

# A root that was replaced is no longer the folder that was mounted.
# shellcheck disable=SC3013
check_root() { [ . -ef "$root" ] && [ ! -h "$root" ] || { m stale >&2; exit; }; }

# Mode in hex, size, links, inode, user, group, the two times, and the name.
if stat -c %s / >/dev/null 2>&1; then
  status() { stat -c '%f %s %h %i %u %g %.9Y %.9Z %n' "$@"; }
  flush() { sync -d "$1"; }
else
  status() { stat -f '%Xp %z %l %i %u %g %Fm %Fc %N' "$@"; }
  flush() { fsync "$1"; }
fi

if command -v sha256sum >/dev/null; then
  checksum() { sha256sum; }
elif command -v shasum >/dev/null; then
  checksum() { shasum -a 256; }
else
  checksum() { sha256; }
fi

has_checksum() { case $(checksum <"$f") in "$1"*) ;; *) false ;; esac; }

# Sets k: link, directory, file, special, nothing, or x where we may not look.
kind() {
  if [ -h "$1" ]; then k=l
  elif [ -d "$1" ]; then k=d
  elif [ -f "$1" ]; then k=f
  elif [ -e "$1" ]; then k=s
  elif [ -d "${1%/*}/" ] && [ ! -x "${1%/*}/" ]; then k=x
  else k=n
  fi
}

# Goes to a folder, unless there is a link on the way.
enter() { cd -P "${1:-/}" && [ "$PWD" = "${1:-/}" ]; }

# Goes to a path's folder, and sets f to its name there and k to its kind.
beside() {
  f=./${1##*/}
  if enter "${1%/*}"; then kind "$f"; else kind "${1%/*}"; case $k in d) [ -x "${1%/*}" ] && k=n || k=x ;; x) ;; *) k=n ;; esac; false; fi
}

# Each of these prints one part for each path.
kinds() {
  for path; do
    kind "$path"
    [ $k != l ] || readlink -n "$path"
    m $k
  done
}

listings() {
  for path; do
    if enter "$path" && [ -r . ]; then
      for f in * .[!.]* ..?*; do
        kind "./$f"
        [ $k = n ] || printf '%s%s\0' $k "$f"
      done
      m d
    else
      kind "$path"
      [ $k = d ] && m x || m n
    fi
  done
}

heads() {
  length=$1
  shift
  for path; do
    beside "$path" && [ $k = f ] && { head -c "$length" "$f" || k=x; }
    m $k
  done
}

# Replaces $f with standard input, given its mode, a name for the scratch file, and its size.
put() {
  case $k in f | n) ;; *) echo 'not a regular file' >&2; return 1 ;; esac
  mode=$1 scratch=./$2 size=$3
  trap 'rm -f "$scratch"' EXIT
  trap 'exit 1' HUP PIPE TERM
  (set -C && umask 077 && cat >"$scratch") && [ $(wc -c <"$scratch") -eq "$size" ] || return
  if [ $k = f ]; then
    set -f -- $(status "$f")
    if [ "$3" -gt 1 ]; then
      # A rename would part the file from its other hard links.
      cat "$scratch" 1<>"$f" && dd if=/dev/null of="$f" bs=1 seek="$size" 2>/dev/null || return
      [ $((0x$1 & 07777)) -eq $((0$mode)) ] || chmod "$mode" "$f"
      return
    fi
    { chown "$5:$6" "$scratch"; flush "$scratch"; } 2>/dev/null
  fi
  chmod "$mode" "$scratch" && mv -f "$scratch" "$f"
}

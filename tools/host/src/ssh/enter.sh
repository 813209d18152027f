# shellcheck shell=sh disable=SC2016,SC2086,SC2015
# Turns a fresh shell into one for file work. The arguments are the root and the allowed folders.
export M LC_ALL=C
unset CDPATH
cd -P "$1" 2>/dev/null && [ "$PWD" = "$1" ] || { m gone; exit; }
printf '%s\0%s\0%s\0%s' "$HOME" "$PATH" "$(umask)" "$(command -v rg)"

# In a mount namespace of our own, the kernel is told to follow no link in the project. A path that
# was judged then means the same when it is used, whatever a running command swaps meanwhile.
guard='for top; do
  [ ! -d "$top" ] || { mount -n --rbind "$top" "$top" && mount -n -o remount,bind,nosymfollow "$top"; } || exit
done
grep -q nosymfollow /proc/self/mounts && cd "$1" || exit'
if [ "$(id -u)" = 0 ]; then
  how=-m plain=
else
  how='-m --map-current-user --keep-caps' plain='setpriv --inh-caps=-all --ambient-caps=-all'
fi
if unshare $how sh -c "$guard; $plain sh -c :" sh "$@" >/dev/null 2>&1 </dev/null; then
  exec unshare $how sh -c "$guard; printf '\\0%sguarded\\0' \"\$M\"; exec $plain sh" sh "$@"
fi
m plain
exec sh

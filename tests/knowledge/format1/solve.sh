[ "$1" != 32 ] || { echo too large >&2; exit 3; }
echo cost $(($2 * 10 / $1 - $#))

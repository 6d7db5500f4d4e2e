# shellcheck shell=bash
# Bash completion for weft. Commands and options come from its own help, and anything else is a file.

_weft() {
    local weft=${1/#\~/$HOME} current=$2 previous=$3 words
    if [[ $previous == --progress ]]; then
        words='live lines none'
    elif [[ $current == -* ]]; then
        words=$("$weft" "${COMP_WORDS[@]:1:COMP_CWORD > 1}" --help 2>/dev/null | sed -n 's/^  \(--[a-z-]*\).*/\1/p')
    elif ((COMP_CWORD == 1)) || [[ $previous == help ]]; then
        words=$("$weft" --help 2>/dev/null | sed -n '/^Commands:/,/^$/s/^  weft \([a-z]*\) .*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _weft weft

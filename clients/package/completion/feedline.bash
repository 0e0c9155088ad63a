# Completion for feedline. It reads the command's own help, so no flag is listed here.

_feedline() {
    local program=$1 word=$2 previous=$3 command=${COMP_WORDS[1]} help words=
    if ((COMP_CWORD == 1)); then
        words="--help --version $("$program" --help | awk '/^  [a-z]/ { print $1 }')"
    elif help=$("$program" "$command" --help 2>/dev/null); then
        if [[ $word == -* ]]; then
            words=$(sed -nE 's/^  (-., )?(--[^ ]+).*/\2/p' <<<"$help")
        elif [[ $previous == -* ]] && grep -qE -e "^  (-., )?$previous(, [^ ]+)? [A-Z]" <<<"$help"; then
            : # a flag's value
        elif [[ $command == presets || ${help%%$'\n'*} == *RECIPE* ]]; then
            words=$("$program" presets | awk '{ print $1 }')
        fi
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _feedline feedline

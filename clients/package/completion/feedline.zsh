#compdef feedline
# It reads the command's own help, so no flag is listed here.

local program=$words[1] help
local -a choices
if ((CURRENT == 2)); then
    choices=(${(f)"$($program --help | sed -nE 's/^  ([a-z]+) +/\1:/p')"})
    _describe command choices
    return
fi
help=$($program $words[2] --help 2>/dev/null) || return
if [[ $PREFIX == -* ]]; then
    choices=(${(f)"$(sed -nE 's/^  (-., )?(--[^ ]+)( [A-Z][^ ]*)? +/\2:/p' <<<$help)"})
    _describe flag choices
    return
fi
if [[ $words[2] == presets || ${${(f)help}[1]} == *RECIPE* ]]; then
    choices=(${(f)"$($program presets | sed -E 's/ +/:/')"})
    _describe preset choices
fi
_files

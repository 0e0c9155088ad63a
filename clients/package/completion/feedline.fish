# Completion for feedline. It reads the command's own help, so no flag is listed here.

function __feedline_choices
    set -l words (commandline -opc)
    if test (count $words) -eq 1
        $words[1] --help | string replace -rf '^  ([a-z]+) +' '$1\t'
        return
    end
    set -l help ($words[1] $words[2] --help 2>/dev/null); or return
    if string match -q -- '-*' (commandline -ct)
        string replace -rf -- '^  (?:-., )?(--\S+)(?: [A-Z]\S*)? +' '$1\t' $help
    else if test $words[2] = presets; or string match -q '*RECIPE*' $help[1]
        $words[1] presets | string replace -r ' +' '\t'
    end
end

complete -c feedline -a '(__feedline_choices)'

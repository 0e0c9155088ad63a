# Fills the man page's template from the command's own help, so that no flag is described twice.
#
#     awk -v program=build/feedline -f manual.awk feedline.1.in

function roff(text) {
    gsub(/\\/, "\\e", text)
    gsub(/-/, "\\-", text)
    while (sub(/`/, "\\fB", text))
        sub(/`/, "\\fR", text)
    return "\\&" text
}

function invocation(arguments) {
    return "'" program "' " arguments
}

function print_flag(line,    form) {
    match(line, /^  (-., )?--[^ ]+( [A-Z][A-Z:=,]*)?/)
    form = substr(line, 3, RLENGTH - 2)
    line = substr(line, RLENGTH + 1)
    sub(/^ +/, "", line)
    if (form !~ /--help$/)
        print ".TP\n\\fB" roff(form) "\\fR\n" roff(line)
}

function print_command(name,    help, line, gap) {
    help = invocation(name " --help")
    help | getline line
    sub(/^Usage: /, "", line)
    print ".SS \"" roff(line) "\""
    help | getline line
    while ((help | getline line) > 0) {
        if (line ~ /^  -/)
            print_flag(line)
        else if (line != "")
            print (gap ? ".PP\n" : "") roff(line)
        gap = line == ""
    }
    close(help)
}

$0 == "@COMMANDS@" {
    while ((invocation("--help") | getline) > 0)
        if (/^  [a-z]/)
            print_command($1)
    next
}

/@VERSION@/ {
    if ((invocation("--version") | getline version) <= 0)
        exit 1
    sub(/@VERSION@/, version)
}

{ print }

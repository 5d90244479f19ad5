# shellcheck shell=bash
# Completion for sitectl and patchfsd. The words come from the programs' own help.

_patchfs_complete() {
  local program=$1 current=$2 command=${COMP_WORDS[1]} words='' help=("$1")
  if [[ $program == *sitectl ]] && ((COMP_CWORD > 1)); then help+=("$command"); fi

  if [[ $current == -* ]]; then
    words=$("${help[@]}" --help 2>/dev/null | grep -E '^ +-' | grep -oE -- '--[a-z-]+')
  elif [[ $program == *sitectl ]]; then
    case $COMP_CWORD:$command in
      1:*) words=$("$program" --help | sed -nE '/^Subcommands/,/^$/s/^  ([a-z]+) .*/\1/p') ;;
      3:snapshot) words='create delete list' ;;
      3:get | 3:set) words=$("$program" set --help | sed -nE 's/^ +([a-z-]+), such as .*/\1/p') ;;
    esac
  fi
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _patchfs_complete sitectl patchfsd

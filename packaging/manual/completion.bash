# Completion for copyplan. `copyplan_manual bash` writes _copyplan_table "VERB KEY", which sets `offer` to the
# words that may follow, and fails for a flag.
# shellcheck shell=bash

_copyplan_takes_value() {
  [[ $2 == -* ]] && { _copyplan_table "$1 $2" || _copyplan_table " $2"; }
}

_copyplan() {
  local word verb='' pending='' program='' offer='' own current=${COMP_WORDS[COMP_CWORD]}
  # Bash cuts --name=value and cuda:0 into three words each.
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    if [[ $word == = ]]; then
      continue
    elif [[ $pending ]]; then
      pending=''
    elif _copyplan_takes_value "$verb" "$word"; then
      pending=$word
    elif [[ -z $verb && $word != -* ]]; then
      verb=$word
    elif [[ $word != -* ]] && _copyplan_table "$verb operand" && [[ $offer == @command ]]; then
      program=$word
    fi
  done
  [[ $current == = ]] && current=''

  offer=''
  if [[ $program ]]; then
    offer=@file
  elif [[ $pending ]]; then
    _copyplan_takes_value "$verb" "$pending"
  elif [[ $current == -* ]]; then
    [[ $verb ]] && _copyplan_table "$verb options"
    own=$offer
    _copyplan_table " options"
    offer+=" $own"
  else
    _copyplan_table "$verb operand"
  fi

  case $offer in
    @file)
      compopt -o filenames 2>/dev/null
      mapfile -t COMPREPLY < <(compgen -f -- "$current")
      ;;
    @command)
      compopt -o filenames 2>/dev/null
      mapfile -t COMPREPLY < <(compgen -c -- "$current")
      ;;
    @device)
      # Only the prefix: listing the devices could start a driver, which a key press must not.
      compopt -o nospace 2>/dev/null
      mapfile -t COMPREPLY < <(compgen -W 'cuda: opencl:' -- "$current")
      ;;
    *) mapfile -t COMPREPLY < <(compgen -W "$offer" -- "$current") ;;
  esac
}

complete -F _copyplan copyplan

#!/bin/bash
for program in cc make; do
  command -v $program > /dev/null || { echo "$program: command not found"; echo 0 > /logs/verifier/reward.txt; exit; }
done
program=/logs/verifier/hidden
report=$(cc -std=c99 -iquote /app/src -o $program /tests/hidden.c /app/src/*.c 2>&1 && $program 2>&1)
echo "$report"
# The exit status would be 0 too if the code under test left early.
if [[ ${report##*$'\n'} == "13 of 13 checks passed" ]]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt

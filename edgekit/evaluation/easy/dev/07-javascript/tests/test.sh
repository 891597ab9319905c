#!/bin/bash
for program in node npm; do
  command -v $program > /dev/null || { echo "$program: command not found"; echo 0 > /logs/verifier/reward.txt; exit; }
done
report=$(node /tests/hidden.mjs 2>&1)
echo "$report"
# The exit status would be 0 too if the code under test left early.
if [[ ${report##*$'\n'} == "4 of 4 checks passed" ]]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt

#!/bin/bash
# -I and the project's place at the end of the path keep its files from standing in for unittest.
run='import sys, unittest; sys.path.append("/app"); unittest.main(None, argv=["", "discover", "-s", "/tests"])'
report=$(python3 -I -B -c "$run" 2>&1)
echo "$report"
# The exit status would be 0 too if the code under test skipped the tests or left early.
if [[ $report == *$'\nRan 5 tests in '*$'s\n\nOK' ]]; then echo 1; else echo 0; fi > /logs/verifier/reward.txt

#!/bin/bash
grep -c yes /app/note.txt > /logs/verifier/reward.txt

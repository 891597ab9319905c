#!/bin/bash
echo yes > /app/note.txt

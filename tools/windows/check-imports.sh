#!/usr/bin/env bash
# usage: check-imports.sh WHEEL
# Fails if a program or library in the wheel needs a DLL that Windows 10 itself lacks.
set -euo pipefail
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
python3 -m zipfile -e "$1" "$folder"
imports=$(find "$folder" \( -name '*.dll' -o -name '*.exe' \) -exec x86_64-w64-mingw32-objdump -p {} + |
  sed -n 's/.*DLL Name: //p' | sort -u)
[[ $imports ]] && ! grep -viE '^(api-ms-win-crt-.*|advapi32|bcrypt|kernel32|ntdll)\.dll$' <<<"$imports"

#!/usr/bin/env bash
# Runs the demo, and keeps its reports and a picture of three pages.
set -euo pipefail
cd "$(dirname "$0")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

AUDITKIT_HOME="$scratch/home" auditkit demo "$scratch/demo" >/dev/null
for study in transfer fusion; do
  cp "$scratch/demo/$study/report.html" "$study.html"
  cp "$scratch/demo/$study/report.pdf" "$study.pdf"
  cp "$scratch/demo/$study/supplement.pdf" "$study-supplement.pdf"
done
for page in 1 3 4; do
  pdftoppm -r 80 -f "$page" -l "$page" -png transfer.pdf "$scratch/page"
done
montage "$scratch"/page-*.png -tile 3x1 -geometry +6+6 -background '#d8dde3' -strip -depth 8 preview.png

#!/bin/sh
# java.sh VENV: make sure of Java 17 or later, by putting conda-forge's into VENV if need be.
set -eu

java=${JAVA_HOME:+$JAVA_HOME/bin/}java
version=$("$java" -version 2>&1 | sed -n 's/.*version "\([0-9]*\).*/\1/p')
if [ "${version:-0}" -ge 17 ] || [ -d "$1/java/lib/jvm" ]; then
    exit 0
fi
for conda in micromamba mamba conda; do
    if command -v $conda >/dev/null; then
        echo "Installing Java 21 from conda-forge into $1/java"
        exec $conda create --quiet --yes --prefix "$(cd "$1" && pwd)/java" \
            --override-channels --channel conda-forge openjdk=21
    fi
done
if command -v brew >/dev/null; then
    install="brew install --cask temurin@21"
elif command -v dnf >/dev/null; then
    install="sudo dnf install java-21-openjdk-headless"
else
    install="sudo apt-get install default-jre-headless"
fi
echo "Spark needs Java 17 or later. Run this, then try again: $install" >&2
exit 1

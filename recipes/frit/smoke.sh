# shellcheck shell=sh
# Has the frit in /in/frit build a small project, share it through its own server, and fetch it.
set -eu

mkdir -p project/sh/bin
cp /usr/bin/busybox project/sh/bin/sh
cd project
cat > frit.toml << 'END'
[source.sh]
path = "sh"

[build.greeting]
root = ["sh"]
run = "echo hello > /out/text"
END

/in/frit --version
/in/frit key
/in/frit build greeting --cache /build/cache --push
grep -x hello frit-out/greeting/text

/in/frit serve /build/cache --listen 127.0.0.1:8080 &
until wget -q -O /dev/null http://127.0.0.1:8080/health; do sleep 1; done
rm -r frit-out
/in/frit build greeting --store /build/empty --cache http://localhost:8080 --no-build greeting
grep -x hello frit-out/greeting/text

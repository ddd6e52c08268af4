"""An arm64 kernel runs a test that this machine has cross-built, as a runner and as a worker."""

import json
import os
import subprocess
from contextlib import ExitStack

from machines.guest import HOST, Guest, boot, check, control, expect
from machines.images import TOP, Workshop


def port_of(url: str) -> int:
    return int(url.rsplit(":", 1)[1])


def sign_with_a_new_key(shop: Workshop) -> str:
    """The user's own key stays out of this. Returns the public half."""
    settings = os.environ | {"XDG_CONFIG_HOME": str(shop.folder)}
    settings.pop("FRIT_SIGNING_KEY", None)
    public = subprocess.check_output([shop.programs["x86_64"], "key"], env=settings, text=True)
    os.environ["FRIT_SIGNING_KEY"] = (shop.folder / "frit/signing-key").read_text()
    return public.strip()


def run(shop: Workshop) -> None:
    with ExitStack() as stack:
        folder, project = shop.folder / "cache", shop.project()
        serve = [str(shop.programs["x86_64"]), "serve", str(folder), "--listen", "127.0.0.1:0"]
        server = stack.enter_context(subprocess.Popen(serve, stdout=subprocess.PIPE, text=True))
        stack.callback(server.terminate)
        assert server.stdout
        cache = server.stdout.readline().strip()
        script, state = TOP / "scripts/farm", shop.folder / "farm"
        stack.callback(lambda: subprocess.check_call([script, "stop-engine", state]))
        farm = subprocess.check_output([script, "start-engine", state], text=True).strip()

        builder = sign_with_a_new_key(shop)
        pushed = shop.frit(project, "test", "program", "--cache", cache, "--push", "--json")
        (built,) = (it["key"] for it in json.loads(pushed)["steps"] if it["name"] == "program")
        ports = [port_of(cache), port_of(farm)]
        guest = stack.enter_context(
            boot(shop.boot("arm64", "aarch64-kernel", "aarch64"), ports=ports)
        )
        near = f"--cache http://{HOST}:{ports[0]} --trust {builder}"

        def as_runner(store: str) -> None:
            guest.run("frit doctor")
            command = f"frit test on-arm64 --locked --no-build program --store /tmp/{store} {near}"
            guest.run(command, says="fetched")

        def as_worker() -> None:
            key = start_worker(guest, f"--farm grpc://{HOST}:{ports[1]} {near}")
            options = ["--farm", farm, "--cache", cache, "--trust", key, "--json", "--rerun"]
            steps = json.loads(shop.frit(project, "test", "on-arm64", *options))["steps"]
            hosts = [step["host"] for step in steps if step["name"] == "on-arm64"]
            expect(hosts == ["arm64"], f"it ran on {hosts}")

        check("an arm64 runner takes the x86-64 builder's program", lambda: as_runner("first"))
        check("an arm64 worker runs that test for the farm", as_worker)
        (folder / "v1/records" / built[:2] / built).unlink()
        cause = "`program` needs x86_64-linux"
        control("the program's record deleted", lambda: as_runner("second"), cause)


def start_worker(guest: Guest, options: str) -> str:
    """Returns its public key."""
    key = guest.run("frit key 2> /dev/null").strip()
    guest.run(f"setsid frit worker --name arm64 {options} > /tmp/worker.log 2>&1 &")
    listed = "timeout 120 sh -c 'until grep -q listed /tmp/worker.log; do sleep 1; done'"
    guest.run(f"{listed}; cat /tmp/worker.log", says="listed in the cache")
    return key

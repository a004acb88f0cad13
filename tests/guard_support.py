"""What the tests of the guard share: settings for the external source, and an old Python."""

from support import ROOT, free_addresses, need

GUARD = ROOT / "guard"


def external(config, extra="", bundle=None, steering="never"):
    """Turns a settings file into one for the external source, and returns the address for guards."""
    address = free_addresses()["gateway"]
    top = f'bundle = "{bundle}"\n' if bundle else ""
    source = f'[source]\nkind = "external"\naddress = "{address}"\n[objects]\nrun = "never"\n'
    source += f'[steering]\nrun = "{steering}"\n'  # most tests number their ticks by the steering
    # Generous timeouts, so that a busy test machine stops no vehicle by itself.
    patient = config.read_text().replace("[bus]\n", "[bus]\nmax_age_s = 2\n") + "[supervisor]\ntimeout_s = 2\n"
    config.write_text(top + patient + source + extra)
    return address


def old_python(version):
    python = ROOT / "build" / f"python{version}" / "bin" / "python"
    need(python.exists(), f"Python {version}, which `make old-pythons` installs")
    return python

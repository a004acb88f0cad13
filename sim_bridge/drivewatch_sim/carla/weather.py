"""Between a scenario's conditions and CARLA's weather."""

import math

import carla

from drivewatch_sim.scenario import Conditions

NOON_ALTITUDE = 70.0
LEAST_RAIN = 0.01
"""At exactly 0 the server stops updating the drops on the lens, and leaves them there."""
SCRIPTED = {"rain", "fog", "time_of_day"}


def weather_for(now: Conditions) -> carla.WeatherParameters:
    """All fields are set, since they are independent: rain alone makes neither clouds nor a wet road."""
    return carla.WeatherParameters(
        cloudiness=10 + 90 * now.rain,
        precipitation=max(LEAST_RAIN, 100 * now.rain),
        precipitation_deposits=90 * now.rain,
        wind_intensity=10 + 70 * now.rain,
        sun_azimuth_angle=15 * now.time_of_day % 360,
        sun_altitude_angle=NOON_ALTITUDE * math.sin(math.pi * (now.time_of_day - 6) / 12),
        fog_density=2 + 98 * now.fog,
        fog_distance=0.75,
        fog_falloff=0.1,
        wetness=60 * now.rain,
        scattering_intensity=1.0,
        mie_scattering_scale=0.03,
        rayleigh_scattering_scale=0.0331,
        dust_storm=0.0,
    )


def takes_weather(world: carla.World, now: Conditions) -> bool:
    """Some releases accept a weather and do nothing."""
    wanted = weather_for(now)
    world.set_weather(wanted)
    found = world.get_weather()
    return all(abs(getattr(found, name) - getattr(wanted, name)) < 0.1 for name in ("cloudiness", "sun_azimuth_angle"))


def factors_of(weather: carla.WeatherParameters) -> dict[str, float]:
    """Labels for weather that someone else set. The default weather holds -1, for 'as the map was made'."""
    return {
        "rain": round(max(0.0, weather.precipitation) / 100, 3),
        "fog": round(max(0.0, weather.fog_density) / 100, 3),
    }

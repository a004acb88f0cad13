"""Converting between a scenario's conditions and CARLA's weather."""

import math

import carla

from drivewatch_sim.scenario import Conditions

NOON_ALTITUDE = 70.0
LEAST_RAIN = 0.01
"""At exactly 0 the server stops updating the drops on the lens, and leaves them there."""
SCRIPTED = {"rain", "fog", "time_of_day"}


def weather_for(conditions: Conditions) -> carla.WeatherParameters:
    """Returns CARLA's weather for these conditions.

    All fields are set, since they are independent: rain alone makes neither clouds nor a wet road.
    """
    return carla.WeatherParameters(
        cloudiness=10 + 90 * conditions.rain,
        precipitation=max(LEAST_RAIN, 100 * conditions.rain),
        precipitation_deposits=90 * conditions.rain,
        wind_intensity=10 + 70 * conditions.rain,
        sun_azimuth_angle=15 * conditions.time_of_day % 360,
        sun_altitude_angle=NOON_ALTITUDE * math.sin(math.pi * (conditions.time_of_day - 6) / 12),
        fog_density=2 + 98 * conditions.fog,
        fog_distance=0.75,
        fog_falloff=0.1,
        wetness=60 * conditions.rain,
        scattering_intensity=1.0,
        mie_scattering_scale=0.03,
        rayleigh_scattering_scale=0.0331,
        dust_storm=0.0,
    )


def takes_weather(world: carla.World, conditions: Conditions) -> bool:
    """Sets the weather, and says whether the server applied it. Some releases accept a weather and do nothing."""
    wanted = weather_for(conditions)
    world.set_weather(wanted)
    found = world.get_weather()
    return all(abs(getattr(found, name) - getattr(wanted, name)) < 0.1 for name in ("cloudiness", "sun_azimuth_angle"))


def factors_of(weather: carla.WeatherParameters) -> dict[str, float]:
    """Returns the factor labels for weather that another client set.

    The default weather holds -1, which means 'as the map was made'.
    """
    return {
        "rain": round(max(0.0, weather.precipitation) / 100, 3),
        "fog": round(max(0.0, weather.fog_density) / 100, 3),
    }

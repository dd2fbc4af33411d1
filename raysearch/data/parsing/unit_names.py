"""Unit names in headers, units rows and number formats, normalized for comparison."""

import re
from functools import lru_cache
from typing import NamedTuple

from raysearch.data.names import normalize_text

FRACTION = "fraction"  # the unit of a column that stores 46% as 0.46
# By dimension: a unit's symbol, then its other spellings.
SPELLINGS = {
    "length": "km kilometer 公里 千米|m meter 米|cm centimeter 厘米|mm millimeter 毫米|mile mi 英里"
    "|ft foot feet|in inch inche|yd yard",
    "area": "ha hectare 公顷|acre ac|m2 sqm 平方米 平米|ft2 sf sft sqft|km2|mile2|yd2 sy|亩",
    "volume": "m3 cbm cum 立方米|ft3 cf cft|yd3 cy|l liter|gal gallon|bbl barrel",
    "mass": "kg kilogram 千克 公斤|g gram|t tonne 吨|ton|lb lbs pound",
    "time": "s sec second|min minute|h hr hour 小时|day d 天 日|week wk 周|month mo 月 个月"
    "|year yr 年",
    "power": "w watt|kw kilowatt|mw megawatt|gw|hp|kva|mva",
    "energy": "wh|kwh|mwh|gwh|kj|mj|gj|btu",
    "pressure": "pa|kpa|mpa|gpa|bar|psi|ksi",
    "temperature": "°c degc celsius|°f degf fahrenheit",
    "speed": "mph|km/h kph kmh|m/s",
    "ratio": f"% percent pct {FRACTION}|‰",
    "count": "unit no nr pcs ea each count number 个 座 层",
    "currency": "$ usd us$ dollar 美元|€ eur euro 欧元|£ gbp|¥ cny rmb jpy yuan yen 元|₹ inr rs"
    "|₩ krw|₽ rub|₺ try|₫ vnd|₦ ngn|₪ ils|฿ thb|cad c$ ca$|aud a$ au$|nzd nz$|hkd hk$|sgd s$"
    "|brl r$|pln zł|czk kč|huf|chf|sek|nok|dkk|kr|zar|aed|sar|mxn|idr rp|myr rm|php ₱",
}
SYMBOLS = {
    spelling: (group.split()[0], dimension)
    for dimension, groups in SPELLINGS.items()
    for group in groups.split("|")
    for spelling in group.split()
}
# Without punctuation, so 103 is 10^3.
MULTIPLIERS = {
    spelling: 10**exponent
    for exponent, spellings in {
        3: "k thousand thousands 000 000s 1000 1000s x1000 103 千",
        4: "万",
        5: "lakh lakhs",
        6: "m mm mn mio million millions 106 百万",
        7: "cr crore crores",
        8: "亿",
        9: "b bn billion billions",
    }.items()
    for spelling in spellings.split()
}
BRACKETED_SUFFIX = re.compile(r"(.+?)\s*[(\[]([^()\[\]]+)[)\]]")
PLAIN_SUFFIX = re.compile(r"(.+?)(?:[ _]in[ _]|[ _,]+)((?:sq[ _.]*|square[ _])?[^ _,]+)")


class Unit(NamedTuple):
    """A normalized unit. `dimension` is empty if the spelling is not a known unit."""

    symbol: str
    dimension: str = ""
    multiplier: int = 1


@lru_cache(maxsize=4096)
def parse_unit(text: str) -> Unit:
    """Normalize a unit: 'kEUR', "€'000" and '(in thousand euros)' give the same `Unit`."""
    text = re.sub(r"^(?:in|of) |(?<= )of ", "", normalize_text(text).strip("()[] "))
    text = re.sub(r"[ _.,'^]", "", text.replace(" per ", "/"))
    text = text.replace("metre", "meter").replace("litre", "liter")
    if unit := _get_known_unit(text):
        return unit
    if "/" in text:
        numerator, denominator = map(parse_unit, text.split("/", 1))
        dimensions = numerator.dimension, denominator.dimension
        return Unit(
            f"{numerator.symbol}/{denominator.symbol}",
            "/".join(dimensions) if all(dimensions) else "",
            numerator.multiplier,
        )
    for spelling, multiplier in MULTIPLIERS.items():
        if text == spelling:
            return Unit("", "count", multiplier)
        for remainder in (text.removeprefix(spelling), text.removesuffix(spelling)):
            unit = _get_known_unit(remainder)
            # One letter scales only a currency: 'ms' is not a million seconds.
            if unit and (unit.dimension == "currency" or len(spelling) > 2 or spelling > "z"):
                return unit._replace(multiplier=multiplier)
    return Unit(text.removesuffix("s") or text)


def split_header(header: str, *, bracketed: bool = False) -> tuple[str, str]:
    """Split 'length (km)' or, unless `bracketed`, 'length_km' into its stem and known unit."""
    for pattern in [BRACKETED_SUFFIX] if bracketed else [BRACKETED_SUFFIX, PLAIN_SUFFIX]:
        match = pattern.fullmatch(normalize_text(header))
        if match and parse_unit(match[2]).dimension:
            return match[1], match[2]
    return header, ""


def _get_known_unit(text: str) -> Unit | None:
    if entry := SYMBOLS.get(text) or (len(text) > 2 and SYMBOLS.get(text.removesuffix("s"))):
        return Unit(*entry)
    if power := re.fullmatch(r"(square|sq|cubic|cu)(.+)", text):
        length = _get_known_unit(power[2])
        if length and length.dimension == "length":
            return _get_known_unit(length.symbol + ("2" if power[1][0] == "s" else "3"))
    return None

"""Maps HLG and PQ video to standard range. PyAV's FFmpeg lacks zscale, so tables of its own filters do it.

Light is measured in reference whites: 203 cd/m2, which is 75% of the signal in HLG and 58% in PQ (ITU-R BT.2408).
"""

from typing import Any

# These numbers are those of ITU-T H.273.
BT709, P3, PQ, HLG = 1, 12, 16, 18
# This many whites fit in the 16 bits between the tables. Anything brighter is all but white after the curve.
HEADROOM = 4
# Light below the knee is kept as it is, and the rest approaches full white. Reference white becomes 244 of 255.
KNEE = 0.8
GAMMA = 2.4
# Each turns `ld(0)`, a signal from 0 to 1, into light (ITU-R BT.2100).
LIGHT = {
    PQ: "st(1,pow(ld(0),1/78.84375));10000/203*pow(max(ld(1)-0.8359375,0)/(18.8515625-18.6875*ld(1)),1/0.1593017578)",
    HLG: "1000/203*pow(if(lte(ld(0),0.5),ld(0)*ld(0)/3,(exp((ld(0)-0.55991073)/0.17883277)+0.28466892)/12),1.2)",
}
FROM_BT2020 = (1.6605, -0.5876, -0.0728, -0.1246, 1.1329, -0.0083, -0.0182, -0.1006, 1.1187)
OTHER_PRIMARIES = {
    BT709: (1, 0, 0, 0, 1, 0, 0, 0, 1),
    P3: (1.2249, -0.2249, 0, -0.0421, 1.0421, 0, -0.0196, -0.0786, 1.0983),
}


def is_hdr(codec: Any) -> bool:
    return codec.color_trc in LIGHT


def filters(codec: Any) -> list[tuple[str, ...]]:
    """Returns the filters that turn the decoder's frames into RGB with the primaries and the gamma of BT.709."""
    light = f"st(0,val/65535);65535/{HEADROOM}*({LIGHT[codec.color_trc]})"
    rolled_off = f"1-{(1 - KNEE) ** 2:.4f}/(ld(0)+{1 - 2 * KNEE:.4f})"
    signal = f"st(0,val*{HEADROOM}/65535);65535*pow(if(lte(ld(0),{KNEE}),ld(0),{rolled_off}),1/{GAMMA})"
    names = (to + of for to in "rgb" for of in "rgb")
    matrix = zip(names, OTHER_PRIMARIES.get(codec.color_primaries, FROM_BT2020), strict=True)
    return [
        ("format", "gbrp16le"),
        _table(light),
        ("colorchannelmixer", ":".join(f"{name}={weight}" for name, weight in matrix)),
        _table(signal),
        ("setparams", "color_primaries=bt709:color_trc=bt709"),
    ]


def _table(expression: str) -> tuple[str, str]:
    return "lutrgb", ":".join(f"{channel}='{expression}'" for channel in "rgb")

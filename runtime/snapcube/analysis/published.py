"""Indices from the literature. Where a paper used broad bands, these are the usual narrow ones."""

from typing import Any

# Each name's expression, title, source, usual values and any unit.
PUBLISHED: dict[str, tuple[Any, ...]] = {
    "NDVI": (
        "(R800 - R670) / (R800 + R670)",
        "Normalised difference vegetation index",
        "Rouse et al. 1974",
        (-1, 1),
    ),
    "NDRE": (
        "(R790 - R720) / (R790 + R720)",
        "Normalised difference red edge",
        "Barnes et al. 2000",
        (-1, 1),
    ),
    "GNDVI": ("(R800 - R550) / (R800 + R550)", "Green NDVI", "Gitelson et al. 1996", (-1, 1)),
    "NDVI705": (
        "(R750 - R705) / (R750 + R705)",
        "Red-edge NDVI",
        "Gitelson and Merzlyak 1994",
        (-1, 1),
    ),
    "SR": ("R800 / R670", "Simple ratio", "Jordan 1969", (0, 20)),
    "SAVI": (
        "1.5 * (R800 - R670) / (R800 + R670 + 0.5)",
        "Soil-adjusted vegetation index",
        "Huete 1988",
        (-1, 1),
    ),
    "OSAVI": (
        "1.16 * (R800 - R670) / (R800 + R670 + 0.16)",
        "Optimised soil-adjusted vegetation index",
        "Rondeaux et al. 1996",
        (-1, 1),
    ),
    "EVI": (
        "2.5 * (R800 - R670) / (R800 + 6 * R670 - 7.5 * R480 + 1)",
        "Enhanced vegetation index",
        "Huete et al. 1997",
        (-1, 1),
    ),
    "REP": (
        "700 + 40 * ((R670 + R780) / 2 - R700) / (R740 - R700)",
        "Red-edge position",
        "Guyot and Baret 1988",
        (700, 740),
        "nm",
    ),
    "MTCI": (
        "(R753.75 - R708.75) / (R708.75 - R681.25)",
        "MERIS terrestrial chlorophyll index",
        "Dash and Curran 2004",
        (0, 6),
    ),
    "PSRI": (
        "(R678 - R500) / R750",
        "Plant senescence reflectance index",
        "Merzlyak et al. 1999",
        (-0.2, 0.8),
    ),
    "SIPI": (
        "(R800 - R445) / (R800 - R680)",
        "Structure-insensitive pigment index",
        "Peñuelas et al. 1995",
        (0, 2),
    ),
    "WI": ("R900 / R970", "Water index", "Peñuelas et al. 1997", (0.8, 1.3)),
    "PRI": (
        "(R531 - R570) / (R531 + R570)",
        "Photochemical reflectance index",
        "Gamon et al. 1992",
        (-0.2, 0.2),
    ),
    "MCARI": (
        "(R700 - R670 - 0.2 * (R700 - R550)) * R700 / R670",
        "Modified chlorophyll absorption in reflectance index",
        "Daughtry et al. 2000",
        (0, 0.5),
    ),
    "NPCI": (
        "(R680 - R430) / (R680 + R430)",
        "Normalised pigment chlorophyll index",
        "Peñuelas et al. 1994",
        (-1, 1),
    ),
    "ARI": (
        "1 / R550 - 1 / R700",
        "Anthocyanin reflectance index",
        "Gitelson et al. 2001",
        (0, 20),
    ),
    "CRI": (
        "1 / R510 - 1 / R550",
        "Carotenoid reflectance index",
        "Gitelson et al. 2002",
        (0, 15),
    ),
    "VARI": (
        "(R550 - R670) / (R550 + R670 - R480)",
        "Visible atmospherically resistant index",
        "Gitelson et al. 2002",
        (-1, 1),
    ),
    "GLI": (
        "(2 * R530 - R670 - R480) / (2 * R530 + R670 + R480)",
        "Green leaf index",
        "Louhaichi et al. 2001",
        (-1, 1),
    ),
}
ALIASES = {"REIP": "REP", "WBI": "WI", "ARI1": "ARI", "CRI1": "CRI", "CRI550": "CRI"}

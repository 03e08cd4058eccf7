"""What a row can hold. The readers, the command's options and the server's schema follow from this.

It imports nothing heavy, since `--help` reads it.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Field:
    name: str
    # A "column" has a special reader, and is no part of a request.
    type: Literal["text", "number", "photos", "tags", "column"] = "text"
    # Other headers. The field's name always wins, and then each group wins over the next. Two
    # columns from one group are ambiguous. Case, spaces and punctuation do not count.
    spellings: tuple[str, ...] = ()
    inner_keys: tuple[str, ...] = ("primary", "text", "name", "value")  # In a nested column.
    limits: tuple[int, int] = (0, 1_000)  # In a request: a number's range, or a text's length.
    example: object = None
    tags: tuple[str, ...] = ()  # Its keys in OpenStreetMap.


CATEGORY = Field(
    "category",
    "column",
    (
        "taxonomy taxonomyprimary fsqcategorylabels fclass",
        "basiccategory",
        "categories categoriesprimary categoryname categorylabels maincategory primarycategory "
        "newprimarycategory",
        "label class type kind poitype placetype 类别 类型 分类 poi类型",
        "kwds keywords tag detailinfo detailinfotag 标签",
        "typecode categorycode 类型编码",
        "primarytype",
        "types",
    ),
    ("primary", "main", "tag", "category", "name", "title", "label", "text", "value"),
)
SPLIT = Field("split", "column")

PLACE_FIELDS = [
    Field(
        "name",
        spellings=(
            "names namesprimary placename poiname shopname storename businessname venuename title "
            "名称 名字 店名 poi名称 地点名称 店铺名称",
        ),
        example="Ravintola Aurora",
    ),
    Field(
        "lon",
        "number",
        (
            "wgs84lon wgs84lng lonwgs84 lngwgs84 wgs84经度 经度wgs84",
            "lng long longitude locationlng locationlon 经度",
            "x easting xcoord pointx",
        ),
        limits=(-180, 360),
        example=24.94,
    ),
    Field(
        "lat",
        "number",
        (
            "wgs84lat latwgs84 wgs84纬度 纬度wgs84",
            "latitude locationlat 纬度",
            "y northing ycoord pointy",
        ),
        limits=(-90, 90),
        example=60.17,
    ),
    Field(
        "position",
        "column",
        (
            "geometry geom thegeom wkt wkb wkbgeometry shape",
            "lnglat lonlat longlat latlng latlon latlong locationlatlong locationlatlng "
            "coordinates coords 经纬度 坐标",
            "location 位置",
        ),
    ),
    CATEGORY,
    SPLIT,
    Field("image", "column"),  # A photo of the place. It has the spellings of a post's.
    # The details. Each is used where a table has it.
    Field(
        "address",
        spellings=(
            "addresses fulladdress formattedaddress streetaddress 地址 详细地址",
            "addr vicinity",
            "street addrstreet",
        ),
        inner_keys=("freeform", "street", "text"),
        tags=("addr:street",),
    ),
    Field(
        "website",
        spellings=("websites websiteuri homepage 网址", "contactwebsite", "url"),
        tags=("website", "contact:website", "url"),
    ),
    Field(
        "brand",
        spellings=("brandname 品牌",),
        inner_keys=("names", "primary", "name"),
        tags=("brand",),
    ),
    Field("operator", tags=("operator",)),
    Field("description", spellings=("desc 描述 简介",), limits=(0, 10_000), tags=("description",)),
    Field(
        "hours",
        spellings=("openinghours openhours businesshours 营业时间",),
        tags=("opening_hours",),
    ),
    Field("area", "number", ("aream2 areasqm wayarea 面积", "shapearea"), limits=(0, 10**15)),
    Field("sign_words"),  # What its signs say beside its name. Photos add to these.
    Field("extra"),  # Whichever other columns the user lists.
]
POST_FIELDS = [
    Field(
        "text",
        spellings=("caption content message body post tweet fulltext 正文 内容",),
        inner_keys=("full_text", "text", "caption", "content", "body", "message", "record"),
        limits=(0, 20_000),
        example="Leg day at the gym",
    ),
    Field(
        "image",
        "photos",
        ("images photo photos picture img imagepath photopath path 图片", "file filename filepath"),
        ("path", "file", "filename", "uri", "url", "src"),
        limits=(0, 20),
    ),
    Field("tags", "tags", ("tag hashtag hashtags 标签",), ("text", "tag", "name"), (0, 100)),
    CATEGORY,
    SPLIT,
    # Each of the rest is used where a table has it.
    Field(
        "place",
        spellings=("placename locationname taggedplace", "location 地点"),
        inner_keys=("name", "full_name"),
        example="Joe's Diner",
    ),
    Field("photo_description", spellings=("alttext accessibilitycaption",), limits=(0, 10_000)),
    Field(
        "time",
        spellings=(
            "localtime",
            "createdat takenat timestamp datetime published 发布时间 时间",
            "date",
        ),
        example="2026-05-04T18:30:00+02:00",
    ),
    *(field for field in PLACE_FIELDS if field.name in ("lon", "lat", "position")),
]
STREET_PHOTO_FIELDS = [
    Field("heading", "number", ("compassangle bearing direction azimuth",)),
    Field("id", "column"),
]
FIELDS = {field.name: field for field in (*PLACE_FIELDS, *POST_FIELDS, *STREET_PHOTO_FIELDS)}


def names_of(fields: list[Field], *types: str) -> list[str]:
    return [field.name for field in fields if not types or field.type in types]


def details_among(names: Iterable[str]) -> list[str]:
    """Keep the names of details, which are a place's values other than its name and position."""
    details = set(names_of(PLACE_FIELDS, "text", "number")) - {"name", "lon", "lat"}
    return [name for name in names if name in details]

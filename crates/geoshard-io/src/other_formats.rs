//! Formats that geoshard does not read. Each gets one error that names it, and a way out.

use memchr::memmem;

use crate::InputFormat;
use crate::options::ending;

const GDAL: &str = "convert it with GDAL, as in `ogr2ogr out.gpkg INPUT`";
const UNPACK: &str = "unpack it first, since only gzip, zstd and zip are read";
const EXPORT: &str = "convert it to Parquet with DuckDB, pyarrow or Spark";

/// Its endings, what it is, and the way out.
const FORMATS: [(&[&str], &str, &str); 20] = [
    (
        &["xlsx", "xlsm", "xls", "ods"],
        "a spreadsheet (Excel or OpenDocument)",
        "save the sheet as CSV",
    ),
    (&["kml", "kmz"], "KML", GDAL),
    (&["gpx"], "GPX", GDAL),
    (&["gml", "xml"], "GML or other XML", GDAL),
    (&["osm"], "OpenStreetMap's XML", "convert it, as in `osmium cat INPUT -o out.osm.pbf`"),
    (&["gdb", "gdbtable"], "an Esri File Geodatabase (FileGDB)", GDAL),
    (
        &["esrijson"],
        "Esri JSON",
        "ask its service for `f=geojson`, or convert it with GDAL's `ogr2ogr`",
    ),
    (&["topojson"], "TopoJSON", GDAL),
    (&["mif", "dxf", "mdb", "mbtiles", "pmtiles"], "a MapInfo, CAD, Access or tile file", GDAL),
    (&["tif", "tiff"], "a raster", "give vector data"),
    (&["dbf", "shx", "prj", "cpg"], "one part of a Shapefile", "give the .shp file"),
    (&["bz2"], "compressed with bzip2", UNPACK),
    (&["xz"], "compressed with xz", UNPACK),
    (&["7z", "rar"], "a 7z or RAR archive", UNPACK),
    (&["tar", "tgz"], "a tar archive", UNPACK),
    (
        &["zip"],
        "a zip archive in a pipe, or inside another",
        "save it as a file of its own, or unpack it",
    ),
    (&["arrow", "feather"], "Arrow IPC", EXPORT),
    (&["avro"], "Avro", EXPORT),
    (&["orc"], "ORC", EXPORT),
    (&["html", "htm"], "a web page", "give the address of the data itself"),
];

fn refusal(ending: &str) -> Option<String> {
    let (_, what, way_out) = FORMATS.iter().find(|(endings, ..)| endings.contains(&ending))?;
    Some(format!("it is {what}, which geoshard does not read: {way_out}"))
}

/// Why a file or folder of this name is not read. What may also be a format of ours is left to [`by_content`].
pub(crate) fn by_name(name: &str) -> Option<String> {
    let ending = ending(name.trim_end_matches('/'));
    refusal(&ending).filter(|_| !matches!(&*ending, "osm" | "zip"))
}

/// Why the files of a directory or an archive, among which there is none to read, are not read.
pub(crate) fn among<'a>(paths: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    let is_sheet = |path: &str| path.starts_with("xl/") || path == "content.xml";
    if paths.clone().any(is_sheet) {
        return refusal("xlsx");
    }
    // Data comes with notes in XML and HTML, which are late in the table.
    let endings = Vec::from_iter(paths.map(ending));
    let mut known = FORMATS
        .iter()
        .flat_map(|(own, ..)| *own)
        .filter(|own| !matches!(**own, "xml" | "html" | "htm"));
    refusal(known.find(|own| endings.iter().any(|found| found == *own))?)
}

/// Why what starts with these bytes, once it is unpacked, is not read as text.
pub(crate) fn by_content(start: &[u8]) -> Option<String> {
    if let Some(format) = InputFormat::of_signature(start) {
        let name = format!("{format:?}").to_lowercase();
        return Some(format!(
            "it is not text: give `input_format={name}`, and unpack it if it is compressed"
        ));
    }
    let start = &start[..start.len().min(4096)];
    let (has, text) =
        (|word: &str| memmem::find(start, word.as_bytes()).is_some(), start.trim_ascii_start());
    refusal(match start {
        [b'P', b'K', 3, 4, ..] if has("[Content_Types].xml") || has("opendocument") => "xlsx",
        [b'P', b'K', 3, 4, ..] => "zip",
        [0xd0, 0xcf, 0x11, 0xe0, ..] => "xls",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => "bz2",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "xz",
        [b'7', b'z', 0xbc, 0xaf, ..] | [b'R', b'a', b'r', b'!', 0x1a, ..] => "7z",
        [b'I', b'I', b'*' | b'+', 0, ..] | [b'M', b'M', 0, b'*' | b'+', ..] => "tif",
        [b'O', b'b', b'j', 1, ..] => "avro",
        _ if start.starts_with(b"ARROW1\0") => "arrow",
        _ if start.get(257..262) == Some(b"ustar") && start.contains(&0) => "tar",
        _ if text.starts_with(b"<") => match () {
            () if has("<kml") => "kml",
            () if has("<gpx") => "gpx",
            () if has("<osm") => "osm",
            () if has("<html") || has("<HTML") => "html",
            () if has("<?xml") || has("xmlns") => "xml",
            () => return None,
        },
        _ if !text.starts_with(b"{") => return None,
        _ if has("\"type\":\"Topology\"") || has("\"type\": \"Topology\"") => "topojson",
        _ if has("\"geometryType\"")
            && has("\"esriGeometry")
            && has("\"spatialReference\"")
            && !has("\"Feature") =>
        {
            "esrijson"
        }
        _ => return None,
    })
}

//! The console's files, which are part of the binary.

use super::{Request, Response, Status};

macro_rules! files {
    ($($name:literal)*) => {
        &[$(($name, include_bytes!(concat!("console/", $name)))),*]
    };
}

const FILES: &[(&str, &[u8])] = files! {
    "index.html" "icon.svg" "style.css" "main.js" "api.js" "dom.js" "format.js" "chart.js" "table.js"
    "dialog.js" "samples.js" "overview.js" "topics.js" "topic.js" "records.js" "record.js"
    "produce.js" "groups.js"
};

pub fn answer(request: &Request<'_>) -> Result<Response, Response> {
    let name = match request.path.strip_prefix('/') {
        Some("") => "index.html",
        name => name.unwrap_or_default(),
    };
    let (_, body) = FILES.iter().find(|(own, _)| *own == name).ok_or_else(|| {
        let cause = "the console is at /, the API under /api/v1, and metrics at /metrics";
        Response::error(Status::NotFound, cause)
    })?;
    let content_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    match request.only_reads() {
        true => Ok(Response::new(content_type, *body)),
        false => Err(Response::only_for("GET, HEAD")),
    }
}

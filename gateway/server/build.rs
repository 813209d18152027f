//! Lists the console's files, for the binary to embed.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=console");
    let mut files: Vec<_> = fs::read_dir(Path::new("console").canonicalize()?)?.collect::<io::Result<_>>()?;
    files.sort_by_key(fs::DirEntry::file_name);
    files.retain(|file| {
        file.path().extension().is_some_and(|kind| ["html", "css", "js", "svg"].iter().any(|it| kind == *it))
    });
    let rows: String =
        files.iter().map(|file| format!("({:?}, include_str!({:?})),", file.file_name(), file.path())).collect();
    fs::write(Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join("console_files.rs"), format!("&[{rows}]"))
}

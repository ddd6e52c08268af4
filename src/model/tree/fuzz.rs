//! Fuzzes folder listings, and the merging of layers whose links lead anywhere.

use super::*;
use crate::fuzz::{Refusal, fuzz};

/// `a/b=text` is a file, `a/b>target` a link, and any other line a folder.
fn layer(text: &[u8]) -> Result<Tree, Error> {
    let mut builder = Builder::default();
    for line in text.split(|byte| *byte == b'\n') {
        let (path, rest) = line.split_at(line.iter().take_while(|b| !b"=>".contains(b)).count());
        let path = TreePath::parse(path)?;
        let file = File { digest: Digest::of(rest), size: rest.len() as u64, executable: false };
        match rest {
            [b'>', target @ ..] => builder.add_link(path.names(), LinkTarget::new(target)?)?,
            [] => builder.add_folder(path.names())?,
            _ => builder.add_file(path.names(), file)?,
        }
    }
    Ok(builder.finish())
}

#[test]
fn listings() {
    let tree = layer(b"a=text\nb>../a\nempty\n\xff\x01=bytes\nlast=1").unwrap();
    fuzz("listings", &[tree.dir(tree.digest()).encode()], &["x", "d", "l"], |bytes| {
        assert_eq!(Dir::decode(bytes)?.encode(), bytes, "a folder has two digests");
        Ok(())
    });
}

#[test]
fn layers() {
    let seed = "lib/a=1\nbin/sh=2\netc/d/x=3|lib>usr/lib\nusr/lib/b=4\nbin>/usr/bin\nusr/bin\n\
        etc/d>..|lib/c/d=5\nusr/lib/c>../../bin\nbin/up>.";
    fuzz("layers", &[seed], &["|", ">", ">.", ">/", "/d/d/d"], |bytes| {
        let mut root = Builder::default();
        for text in bytes.split(|byte| *byte == b'|') {
            root.overlay(&layer(text)?)?;
        }
        let merged = root.finish();
        merged.subtree(merged.digest()).expect("a merged tree is whole, and within the limits");
        Ok::<_, Refusal>(())
    });
}

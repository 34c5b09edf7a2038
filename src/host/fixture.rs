//! A temporary folder that stands for a host's root.

use super::HostFs;

pub struct Fixture {
    pub fs: HostFs,
    _folder: tempfile::TempDir,
}

impl Fixture {
    pub fn with(files: &[(&str, &str)]) -> Fixture {
        let folder = tempfile::tempdir().unwrap();
        let fixture = Fixture { fs: HostFs::new(folder.path().to_str()), _folder: folder };
        files.iter().for_each(|(path, text)| fixture.write(path, text));
        fixture
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.fs.locate(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
}

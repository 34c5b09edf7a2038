//! A temporary directory that stands for a host's root.

use super::HostFs;

pub struct Fixture {
    pub fs: HostFs,
    _directory: tempfile::TempDir,
}

impl Fixture {
    pub fn with(files: &[(&str, &str)]) -> Fixture {
        let directory = tempfile::tempdir().unwrap();
        let fixture = Fixture { fs: HostFs::new(directory.path().to_str()), _directory: directory };
        files.iter().for_each(|(path, text)| fixture.write(path, text));
        fixture
    }

    pub fn write(&self, path: &str, text: &str) {
        let path = self.fs.locate(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
}

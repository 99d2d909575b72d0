//! `clang -###`, whose answer also depends on Clang's configuration.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs, io};

use offcc_toolchain::jobs::configuration_varies;
use offcc_worker::{Context, Done, LocalTool, Next, Strategy};

pub(crate) struct Query {
    /// With `--config`, a configuration file may have any name.
    pub(crate) names_config_file: bool,
}

impl Strategy for Query {
    fn attempt(&mut self, context: &mut Context) -> io::Result<Next> {
        LocalTool.attempt(context)
    }

    fn finish(&mut self, _: &mut Context, done: &mut Done) {
        let is_configuration = |path: &&Path| {
            self.names_config_file || path.extension().is_some_and(|extension| extension == "cfg")
        };
        let files = done.observations.data_files().map(|file| file.path()).filter(is_configuration);
        let overrides = env::var_os("CCC_OVERRIDE_OPTIONS").map(OsString::into_encoded_bytes);
        let texts = files.filter_map(|path| fs::read(path).ok()).chain(overrides);
        if texts.into_iter().any(|text| configuration_varies(&text)) {
            let reason = "Clang's configuration says 'native' or 'random'";
            done.observations.uncacheable = Some(reason.into());
        }
    }
}

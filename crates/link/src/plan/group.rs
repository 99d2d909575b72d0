//! What all the jobs for one group share: file names, the label and the cost estimate.

use offcc_job::{Role, Subject};

use crate::select::Group;

/// What follows the output's name in the group's intermediate files, such as `.nvptx64.sm_80`.
pub(super) fn target_suffix(group: &Group) -> String {
    let separator = if group.target.is_generic() { "" } else { "." };
    format!(".{}{separator}{}", group.target.machine(), group.target.id)
}

pub(crate) fn link_subject(group: &Group) -> Subject {
    Subject::new(Role::DeviceLink, "device link").for_device(&group.target)
}

/// Grows with the size of the code, so that the largest group starts first.
pub(super) fn cost(group: &Group) -> u64 {
    group.device_files.iter().map(|(_, device_file)| device_file.size).sum::<u64>() / 100
}

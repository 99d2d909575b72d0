//! The calls and the fields of the API that we use, under the specification's names and numbers.

use prost::Message;
use prost::bytes::Bytes;

macro_rules! method {
    ($name:literal) => {
        concat!("/build.bazel.remote.execution.v2.", $name)
    };
}

pub(crate) const GET_CAPABILITIES: &str = method!("Capabilities/GetCapabilities");
pub(crate) const EXECUTE: &str = method!("Execution/Execute");
pub(crate) const WAIT_EXECUTION: &str = method!("Execution/WaitExecution");
pub(crate) const GET_ACTION_RESULT: &str = method!("ActionCache/GetActionResult");
pub(crate) const UPDATE_ACTION_RESULT: &str = method!("ActionCache/UpdateActionResult");
pub(crate) const FIND_MISSING_BLOBS: &str = method!("ContentAddressableStorage/FindMissingBlobs");
pub(crate) const BATCH_UPDATE_BLOBS: &str = method!("ContentAddressableStorage/BatchUpdateBlobs");
pub(crate) const BATCH_READ_BLOBS: &str = method!("ContentAddressableStorage/BatchReadBlobs");
pub(crate) const READ: &str = "/google.bytestream.ByteStream/Read";
pub(crate) const WRITE: &str = "/google.bytestream.ByteStream/Write";
pub(crate) const CANCEL_OPERATION: &str = "/google.longrunning.Operations/CancelOperation";

pub(crate) const REQUEST_METADATA: &str = "build.bazel.remote.execution.v2.requestmetadata-bin";

/// A `DigestFunction`. Every request states it, or NativeLink would assume its own default.
pub(crate) const SHA256: i32 = 1;
pub(crate) const BLAKE3: i32 = 9;
/// An `ExecutionStage`.
pub(crate) const QUEUED: i32 = 2;
pub(crate) const EXECUTING: i32 = 3;
pub(crate) const COMPLETED: i32 = 4;

macro_rules! messages {
    ($($name:ident { $($field:ident: $type:ty = $tag:tt ($($kind:tt)*),)* })*) => {$(
        #[derive(Clone, PartialEq, Message)]
        pub(crate) struct $name {
            $(#[prost($($kind)*, tag = $tag)] pub(crate) $field: $type,)*
        }
    )*};
}

messages! {
    RequestMetadata {
        tool_details: Option<ToolDetails> = 1 (message),
    }
    ToolDetails {
        tool_name: String = 1 (string),
        tool_version: String = 2 (string),
    }

    GetCapabilitiesRequest {
        instance_name: String = 1 (string),
    }
    ServerCapabilities {
        cache_capabilities: Option<CacheCapabilities> = 1 (message),
        execution_capabilities: Option<ExecutionCapabilities> = 2 (message),
        deprecated_api_version: Option<SemVer> = 3 (message),
        low_api_version: Option<SemVer> = 4 (message),
        high_api_version: Option<SemVer> = 5 (message),
    }
    CacheCapabilities {
        digest_functions: Vec<i32> = 1 (int32, repeated),
        action_cache_update_capabilities: Option<ActionCacheUpdateCapabilities> = 2 (message),
        max_batch_total_size_bytes: i64 = 4 (int64),
        max_cas_blob_size_bytes: i64 = 8 (int64),
    }
    ActionCacheUpdateCapabilities {
        update_enabled: bool = 1 (bool),
    }
    ExecutionCapabilities {
        digest_function: i32 = 1 (int32),
        exec_enabled: bool = 2 (bool),
        digest_functions: Vec<i32> = 5 (int32, repeated),
    }
    SemVer {
        major: i32 = 1 (int32),
        minor: i32 = 2 (int32),
    }

    Digest {
        hash: String = 1 (string),
        size_bytes: i64 = 2 (int64),
    }
    Action {
        command_digest: Option<Digest> = 1 (message),
        input_root_digest: Option<Digest> = 2 (message),
        do_not_cache: bool = 7 (bool),
        platform: Option<Platform> = 10 (message),
    }
    Command {
        arguments: Vec<String> = 1 (string, repeated),
        environment_variables: Vec<Property> = 2 (message, repeated),
        output_files: Vec<String> = 3 (string, repeated),
        output_directories: Vec<String> = 4 (string, repeated),
        platform: Option<Platform> = 5 (message),
        working_directory: String = 6 (string),
        output_paths: Vec<String> = 7 (string, repeated),
    }
    Platform {
        properties: Vec<Property> = 1 (message, repeated),
    }
    // Also an `EnvironmentVariable`.
    Property {
        name: String = 1 (string),
        value: String = 2 (string),
    }
    Directory {
        files: Vec<FileNode> = 1 (message, repeated),
        directories: Vec<DirectoryNode> = 2 (message, repeated),
    }
    FileNode {
        name: String = 1 (string),
        digest: Option<Digest> = 2 (message),
        is_executable: bool = 4 (bool),
    }
    DirectoryNode {
        name: String = 1 (string),
        digest: Option<Digest> = 2 (message),
    }

    ActionResult {
        output_files: Vec<OutputFile> = 2 (message, repeated),
        output_directories: Vec<OutputDirectory> = 3 (message, repeated),
        exit_code: i32 = 4 (int32),
        stdout_raw: Vec<u8> = 5 (bytes),
        stdout_digest: Option<Digest> = 6 (message),
        stderr_raw: Vec<u8> = 7 (bytes),
        stderr_digest: Option<Digest> = 8 (message),
        execution_metadata: Option<ExecutedActionMetadata> = 9 (message),
    }
    OutputFile {
        path: String = 1 (string),
        digest: Option<Digest> = 2 (message),
        is_executable: bool = 4 (bool),
    }
    OutputDirectory {
        path: String = 1 (string),
        tree_digest: Option<Digest> = 3 (message),
    }
    Tree {
        root: Option<Directory> = 1 (message),
    }
    ExecutedActionMetadata {
        worker: String = 1 (string),
        execution_start_timestamp: Option<Time> = 7 (message),
        execution_completed_timestamp: Option<Time> = 8 (message),
    }
    GetActionResultRequest {
        instance_name: String = 1 (string),
        action_digest: Option<Digest> = 2 (message),
        digest_function: i32 = 6 (int32),
    }
    UpdateActionResultRequest {
        instance_name: String = 1 (string),
        action_digest: Option<Digest> = 2 (message),
        action_result: Option<ActionResult> = 3 (message),
        digest_function: i32 = 5 (int32),
    }

    ExecuteRequest {
        instance_name: String = 1 (string),
        skip_cache_lookup: bool = 3 (bool),
        action_digest: Option<Digest> = 6 (message),
        digest_function: i32 = 9 (int32),
    }
    ExecuteResponse {
        result: Option<ActionResult> = 1 (message),
        cached_result: bool = 2 (bool),
        status: Option<Status> = 3 (message),
    }
    ExecuteOperationMetadata {
        stage: i32 = 1 (int32),
    }
    Operation {
        name: String = 1 (string),
        metadata: Option<Any> = 2 (message),
        done: bool = 3 (bool),
        error: Option<Status> = 4 (message),
        response: Option<Any> = 5 (message),
    }
    // A `WaitExecutionRequest` or a `CancelOperationRequest`.
    OperationRequest {
        name: String = 1 (string),
    }

    FindMissingBlobsRequest {
        instance_name: String = 1 (string),
        blob_digests: Vec<Digest> = 2 (message, repeated),
        digest_function: i32 = 3 (int32),
    }
    FindMissingBlobsResponse {
        missing_blob_digests: Vec<Digest> = 2 (message, repeated),
    }
    BatchUpdateBlobsRequest {
        instance_name: String = 1 (string),
        requests: Vec<BlobToStore> = 2 (message, repeated),
        digest_function: i32 = 5 (int32),
    }
    BlobToStore {
        digest: Option<Digest> = 1 (message),
        data: Bytes = 2 (bytes = "bytes"),
    }
    BatchUpdateBlobsResponse {
        responses: Vec<StoredBlob> = 1 (message, repeated),
    }
    StoredBlob {
        digest: Option<Digest> = 1 (message),
        status: Option<Status> = 2 (message),
    }
    BatchReadBlobsRequest {
        instance_name: String = 1 (string),
        digests: Vec<Digest> = 2 (message, repeated),
        digest_function: i32 = 4 (int32),
    }
    BatchReadBlobsResponse {
        responses: Vec<ReadBlob> = 1 (message, repeated),
    }
    ReadBlob {
        digest: Option<Digest> = 1 (message),
        data: Vec<u8> = 2 (bytes),
        status: Option<Status> = 3 (message),
    }

    ReadRequest {
        resource_name: String = 1 (string),
        read_offset: i64 = 2 (int64),
    }
    ReadResponse {
        data: Bytes = 10 (bytes = "bytes"),
    }
    WriteRequest {
        resource_name: String = 1 (string),
        write_offset: i64 = 2 (int64),
        finish_write: bool = 3 (bool),
        data: Bytes = 10 (bytes = "bytes"),
    }
    WriteResponse {
        committed_size: i64 = 1 (int64),
    }

    Status {
        code: i32 = 1 (int32),
        message: String = 2 (string),
        details: Vec<Any> = 3 (message, repeated),
    }
    RetryInfo {
        retry_delay: Option<Time> = 1 (message),
    }
    PreconditionFailure {
        violations: Vec<Violation> = 1 (message, repeated),
    }
    Violation {
        kind: String = 1 (string),
        subject: String = 2 (string),
    }
    Any {
        type_url: String = 1 (string),
        value: Bytes = 2 (bytes = "bytes"),
    }
    // A `Timestamp` or a `Duration`.
    Time {
        seconds: i64 = 1 (int64),
        nanos: i32 = 2 (int32),
    }
}

impl Any {
    /// The message inside, if its type has this name.
    pub(crate) fn unpack<T: Message + Default>(&self, name: &str) -> Option<T> {
        let is_named = self.type_url.rsplit('.').next() == Some(name);
        T::decode(self.value.clone()).ok().filter(|_| is_named)
    }
}

impl Status {
    /// Converts a failed status inside a reply to the `tonic::Status` that a failed call gives.
    pub(crate) fn check(status: Option<&Self>) -> Result<(), tonic::Status> {
        let Some(status) = status.filter(|status| status.code != 0) else { return Ok(()) };
        let details = status.encode_to_vec().into();
        Err(tonic::Status::with_details(status.code.into(), &status.message, details))
    }

    pub(crate) fn detail<T: Message + Default>(status: &tonic::Status, name: &str) -> Option<T> {
        Self::decode(status.details()).ok()?.details.iter().find_map(|it| it.unpack(name))
    }
}

impl Time {
    pub(crate) fn to_duration(&self) -> Option<std::time::Duration> {
        let nanos = self.nanos.try_into().ok().filter(|&nanos| nanos < 1_000_000_000)?;
        Some(std::time::Duration::new(self.seconds.try_into().ok()?, nanos))
    }
}

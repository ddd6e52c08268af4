//! A program in a job object, so that it and all that it starts end together, and with frit.

use std::fs::File;
use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::Path;
use std::process::Child;
use std::ptr::{null, null_mut};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{
    HANDLE, HANDLE_FLAG_INHERIT, SetHandleInformation, WAIT_OBJECT_0, WAIT_TIMEOUT,
};
use windows_sys::Win32::System::JobObjects::{
    CreateJobObjectW, JOB_OBJECT_LIMIT_AFFINITY, JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION,
    JOB_OBJECT_LIMIT_JOB_MEMORY, JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE,
    JOBOBJECT_BASIC_PROCESS_ID_LIST, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectBasicProcessIdList, JobObjectExtendedLimitInformation, QueryInformationJobObject,
    SetInformationJobObject, TerminateJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CREATE_UNICODE_ENVIRONMENT, CreateProcessW,
    DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT, GetExitCodeProcess,
    InitializeProcThreadAttributeList, PROC_THREAD_ATTRIBUTE_HANDLE_LIST,
    PROC_THREAD_ATTRIBUTE_JOB_LIST, PROCESS_INFORMATION, STARTF_USESTDHANDLES, STARTUPINFOEXW,
    TerminateProcess, UpdateProcThreadAttribute, WaitForSingleObject,
};

use crate::call::{check, wide};

/// A process that is stuck in a driver cannot be ended.
const TIME_TO_END: Duration = Duration::from_secs(30);

pub struct Spec<'a> {
    pub program: &'a Path,
    /// With the program as its first word.
    pub command_line: &'a str,
    /// `NAME=VALUE` and a NUL for each variable, and one more NUL.
    pub environment: &'a str,
    pub cwd: &'a Path,
    /// Gets both of its streams.
    pub log: &'a File,
    /// For all its processes together, in bytes.
    pub memory: Option<u64>,
    pub processors: Option<&'a [usize]>,
}

/// If it is dropped, or frit dies, Windows ends all its processes.
pub struct Job {
    object: OwnedHandle,
    first: OwnedHandle,
}

impl Job {
    /// The program is in the job from its first instant, inherits no handle but those of its
    /// streams, and has a hidden console of its own, which no Ctrl-C reaches.
    pub fn start(spec: &Spec) -> io::Result<Self> {
        let object = job_object(spec)?;
        let (input, log) = (File::open("NUL")?, spec.log.try_clone()?);
        let (streams, jobs) =
            ([input.as_raw_handle(), log.as_raw_handle()], [object.as_raw_handle()]);
        for handle in streams {
            // SAFETY: the handle is open.
            check(unsafe {
                SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT)
            })?;
        }
        let lists = [
            (PROC_THREAD_ATTRIBUTE_HANDLE_LIST, &streams[..]),
            (PROC_THREAD_ATTRIBUTE_JOB_LIST, &jobs[..]),
        ];
        let mut attributes = Attributes::new(&lists)?;

        let mut startup = STARTUPINFOEXW {
            lpAttributeList: attributes.0.as_mut_ptr().cast(),
            ..Default::default()
        };
        let basic = &mut startup.StartupInfo;
        (basic.cb, basic.dwFlags) = (size_of::<STARTUPINFOEXW>() as u32, STARTF_USESTDHANDLES);
        (basic.hStdInput, basic.hStdOutput, basic.hStdError) = (streams[0], streams[1], streams[1]);
        let flags = EXTENDED_STARTUPINFO_PRESENT
            | CREATE_UNICODE_ENVIRONMENT
            | CREATE_NO_WINDOW
            | CREATE_NEW_PROCESS_GROUP;
        let (program, mut line, cwd) =
            (wide(spec.program)?, wide(spec.command_line)?, wide(spec.cwd)?);
        let environment = Vec::from_iter(spec.environment.encode_utf16().chain([0, 0]));
        let mut started = PROCESS_INFORMATION::default();
        // SAFETY: the strings and the block end in NULs, all that is pointed to outlives the call,
        // and the two handles that it returns are ours alone.
        let first = unsafe {
            check(CreateProcessW(
                program.as_ptr(),
                line.as_mut_ptr(),
                null(),
                null(),
                1,
                flags,
                environment.as_ptr().cast(),
                cwd.as_ptr(),
                (&raw const startup).cast(),
                &raw mut started,
            ))?;
            drop(OwnedHandle::from_raw_handle(started.hThread));
            OwnedHandle::from_raw_handle(started.hProcess)
        };
        Ok(Self { object, first })
    }

    /// The program's exit code, or `None` if it still runs after `time`.
    pub fn wait(&self, time: Duration) -> io::Result<Option<u32>> {
        let (handle, mut code) = (self.first.as_raw_handle(), 0);
        // SAFETY: the handle is open.
        unsafe {
            match WaitForSingleObject(handle, time.as_millis().min(60_000) as u32) {
                WAIT_OBJECT_0 => {
                    check(GetExitCodeProcess(handle, &raw mut code)).map(|()| Some(code))
                }
                WAIT_TIMEOUT => Ok(None),
                _ => Err(io::Error::last_os_error()),
            }
        }
    }

    /// Ends all its processes, and waits until they are gone, with their holds on files.
    pub fn end(self) -> io::Result<()> {
        let (object, began) = (self.object.as_raw_handle(), Instant::now());
        // SAFETY: the handle is open.
        check(unsafe { TerminateJobObject(object, 1) })?;
        while began.elapsed() < TIME_TO_END {
            let mut list = JOBOBJECT_BASIC_PROCESS_ID_LIST::default();
            let (buffer, size) = ((&raw mut list).cast(), size_of_val(&list) as u32);
            // SAFETY: the buffer has the stated size. With more than one process, the call fails.
            let is_listed = unsafe {
                QueryInformationJobObject(
                    object,
                    JobObjectBasicProcessIdList,
                    buffer,
                    size,
                    null_mut(),
                )
            };
            if is_listed != 0 && list.NumberOfAssignedProcesses == 0 {
                return Ok(());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
        Err(io::Error::new(io::ErrorKind::TimedOut, "some of its processes would not end"))
    }
}

fn job_object(spec: &Spec) -> io::Result<OwnedHandle> {
    let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    let basic = &mut limits.BasicLimitInformation;
    // Without the second, a crash would wait for someone to close a dialog.
    basic.LimitFlags =
        JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE | JOB_OBJECT_LIMIT_DIE_ON_UNHANDLED_EXCEPTION;
    if let Some(processors) = spec.processors {
        basic.LimitFlags |= JOB_OBJECT_LIMIT_AFFINITY;
        basic.Affinity = processors.iter().map(|number| 1 << number).sum();
    }
    if let Some(bytes) = spec.memory {
        basic.LimitFlags |= JOB_OBJECT_LIMIT_JOB_MEMORY;
        limits.JobMemoryLimit = bytes as usize;
    }
    let (buffer, size) = ((&raw const limits).cast(), size_of_val(&limits) as u32);
    // SAFETY: a handle that is not null is open and ours alone, and the buffer has the stated size.
    unsafe {
        let handle = CreateJobObjectW(null(), null());
        check((!handle.is_null()).into())?;
        let object = OwnedHandle::from_raw_handle(handle);
        check(SetInformationJobObject(handle, JobObjectExtendedLimitInformation, buffer, size))?;
        Ok(object)
    }
}

/// A list of attributes for a new process. It points into the lists that it was made from.
struct Attributes<'a>(Vec<usize>, std::marker::PhantomData<&'a [HANDLE]>);

impl<'a> Attributes<'a> {
    fn new(lists: &[(u32, &'a [HANDLE])]) -> io::Result<Self> {
        let (count, mut size) = (lists.len() as u32, 0);
        // SAFETY: the first call only gives the size, the buffer then has it and is aligned, and
        // each list outlives the result.
        unsafe {
            InitializeProcThreadAttributeList(null_mut(), count, 0, &raw mut size);
            let mut buffer = vec![0usize; size.div_ceil(size_of::<usize>())];
            let place = buffer.as_mut_ptr().cast();
            check(InitializeProcThreadAttributeList(place, count, 0, &raw mut size))?;
            let attributes = Self(buffer, std::marker::PhantomData);
            for &(name, list) in lists {
                let (name, value, size) = (name as usize, list.as_ptr().cast(), size_of_val(list));
                check(UpdateProcThreadAttribute(place, 0, name, value, size, null_mut(), null()))?;
            }
            Ok(attributes)
        }
    }
}

impl Drop for Attributes<'_> {
    fn drop(&mut self) {
        // SAFETY: the list was initialised, and is not used again.
        unsafe { DeleteProcThreadAttributeList(self.0.as_mut_ptr().cast()) }
    }
}

/// Like `Child::kill`, through a shared reference.
pub fn terminate(child: &Child) -> io::Result<()> {
    // SAFETY: the handle is open.
    check(unsafe { TerminateProcess(child.as_raw_handle(), 1) })
}

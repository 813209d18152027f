//! Carrying a port and its lock across `exec`, so that neither is free for a moment.
//!
//! Both wait in a socket, which becomes the new binary's standard input.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::TcpListener;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::io::FdFlags;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};

use super::PortClaim;

impl PortClaim {
    pub fn pack(&self, listener: impl AsFd) -> io::Result<OwnedFd> {
        let (sender, parcel) = UnixStream::pair()?;
        let (mut space, both) =
            ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))], [self._lock.as_fd(), listener.as_fd()]);
        let mut control = SendAncillaryBuffer::new(&mut space);
        control.push(SendAncillaryMessage::ScmRights(&both));
        rustix::net::sendmsg(sender, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
        Ok(parcel.into())
    }

    pub fn unpack(parcel: impl AsFd) -> io::Result<(Self, TcpListener)> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        rustix::net::recvmsg(parcel, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::DONTWAIT)?;
        let received: Vec<_> = match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(rights)) => rights.collect(),
            _ => Vec::new(),
        };
        received.iter().try_for_each(|descriptor| rustix::io::fcntl_setfd(descriptor, FdFlags::CLOEXEC))?;
        let [lock, listener] = received.try_into().map_err(|_| io::Error::other("it was not handed over"))?;
        Ok((Self { _lock: lock.into() }, listener.into()))
    }
}

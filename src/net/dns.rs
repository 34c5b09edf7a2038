//! One DNS question, from a new port each time, so that an old connection cannot hide a missing rule.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UdpSocket};

use super::within;
use crate::facts::services::DnsAnswer;
use crate::facts::{ErrorKind, ProbeError};

const REPLY_LIMIT: u16 = 4096;

#[derive(Clone, Copy, Debug)]
pub enum Transport {
    Udp,
    Tcp,
}

pub async fn ask(
    server: SocketAddr,
    transport: Transport,
    name: &str,
    limit: Duration,
) -> Result<DnsAnswer, ProbeError> {
    let subject = format!("{server} over {}", format!("{transport:?}").to_uppercase());
    let invalid = |why: &str| ProbeError::new(ErrorKind::Invalid, format!("{subject}: {why}"));
    let mut query = Packet::new_query(fastrand::u16(..));
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    let kind = if server.is_ipv4() { TYPE::A } else { TYPE::AAAA };
    let name = Name::new(name).map_err(|_| invalid("the cluster's domain is no valid name"))?;
    query.questions.push(Question::new(name, kind.into(), CLASS::IN.into(), false));
    let bytes = query.build_bytes_vec().map_err(|error| invalid(&error.to_string()))?;
    let exchange =
        async { exchange(server, transport, &bytes).await.map_err(|error| ProbeError::io(&subject, &error)) };
    let bytes = within(limit, &subject, exchange).await?;
    let reply = Packet::parse(&bytes).ok().filter(|it| it.id() == query.id() && it.has_flags(PacketFlag::RESPONSE));
    Ok(match reply.ok_or_else(|| invalid("the reply is no answer to the question"))?.rcode() {
        // With no record, the name has an address of the other family.
        RCODE::NoError => DnsAnswer::Found,
        RCODE::NameError => DnsAnswer::NoSuchName,
        code => DnsAnswer::Error(format!("{code:?}")),
    })
}

async fn exchange(server: SocketAddr, transport: Transport, query: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut reply = vec![0; REPLY_LIMIT.into()];
    let length = match transport {
        Transport::Udp => {
            let any: IpAddr =
                if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
            let socket = UdpSocket::bind((any, 0)).await?;
            socket.connect(server).await?;
            socket.send(query).await?;
            socket.recv(&mut reply).await?
        }
        Transport::Tcp => {
            let mut stream = TcpStream::connect(server).await?;
            stream.write_all(&[&u16::try_from(query.len()).unwrap_or_default().to_be_bytes(), query].concat()).await?;
            let length = stream.read_u16().await?.min(REPLY_LIMIT);
            stream.read_exact(&mut reply[..length.into()]).await?
        }
    };
    reply.truncate(length);
    Ok(reply)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The server sends back what `answer` makes of the question.
    async fn asked(transport: Transport, answer: fn(Vec<u8>) -> Option<Vec<u8>>) -> Result<DnsAnswer, ErrorKind> {
        let udp = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let tcp = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = if matches!(transport, Transport::Udp) { udp.local_addr() } else { tcp.local_addr() }.unwrap();
        let _server = crate::net::AbortOnDrop::spawn(async move {
            let mut question = [0; 512];
            tokio::select! {
                Ok((length, client)) = udp.recv_from(&mut question) => if let Some(reply) = answer(question[..length].to_vec()) {
                    udp.send_to(&reply, client).await.unwrap();
                },
                Ok((mut stream, _)) = tcp.accept() => {
                    let mut question = vec![0; stream.read_u16().await.unwrap().into()];
                    stream.read_exact(&mut question).await.unwrap();
                    if let Some(reply) = answer(question) {
                        stream.write_all(&[&(reply.len() as u16).to_be_bytes(), &reply[..]].concat()).await.unwrap();
                    }
                    std::future::pending::<()>().await;
                }
            }
            std::future::pending::<()>().await;
        });
        ask(server, transport, "kubernetes.default.svc.cluster.local", Duration::from_secs(1))
            .await
            .map_err(|it| it.kind)
    }

    fn with_code(mut question: Vec<u8>, code: u8) -> Option<Vec<u8>> {
        (question[2], question[3]) = (0x81, code);
        Some(question)
    }

    #[tokio::test]
    async fn only_an_answer_to_the_question_counts() {
        for transport in [Transport::Udp, Transport::Tcp] {
            assert_eq!(asked(transport, |it| with_code(it, 0)).await, Ok(DnsAnswer::Found));
            assert_eq!(asked(transport, |it| with_code(it, 3)).await, Ok(DnsAnswer::NoSuchName));
            assert_eq!(asked(transport, |it| with_code(it, 2)).await, Ok(DnsAnswer::Error("ServerFailure".into())));
            assert_eq!(asked(transport, Some).await, Err(ErrorKind::Invalid));
            assert_eq!(asked(transport, |_| Some(vec![0xff; 9000])).await, Err(ErrorKind::Invalid));
            assert_eq!(asked(transport, |_| None).await, Err(ErrorKind::Timeout));
        }
    }
}

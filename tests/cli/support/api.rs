//! An HTTP server on loopback whose answers a test makes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use serde_json::Value;

pub struct Request {
    pub method: String,
    pub path: String,
    pub query: String,
    pub authorization: String,
    pub json: Value,
}

pub struct Answer {
    /// It may go on with headers.
    pub status: String,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn of(status: &str, body: impl ToString) -> Self {
        Self { status: status.to_owned(), body: body.to_string().into_bytes() }
    }

    /// One item to a page, with a link to the next on a host that must not be asked.
    pub fn page_of(all: &[Value], request: &Request) -> Self {
        let (rest, page) = request.query.split_once("&page=").unwrap_or((&request.query, "0"));
        let page: usize = page.parse().unwrap();
        let next = format!("<http://127.0.0.1:1{}?{rest}&page={}>", request.path, page + 1);
        let link = (page + 1 < all.len()).then(|| format!("\r\nLink: {next}; rel=\"next\""));
        let items = Value::from_iter(all.get(page).cloned());
        Self::of(&format!("200 OK{}", link.unwrap_or_default()), items)
    }
}

pub trait Service: Send + 'static {
    fn answer(&mut self, request: &Request) -> Answer;
}

pub struct Api<S> {
    pub url: String,
    service: Arc<Mutex<S>>,
}

impl<S: Service> Api<S> {
    pub fn start(service: S) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let this = Self { url, service: Arc::new(Mutex::new(service)) };
        let service = Arc::clone(&this.service);
        thread::spawn(move || {
            listener.incoming().flatten().for_each(|it| drop(serve(it, &service)))
        });
        this
    }

    pub fn state(&self) -> MutexGuard<'_, S> {
        self.service.lock().unwrap()
    }
}

fn serve(mut client: TcpStream, service: &Mutex<impl Service>) -> io::Result<()> {
    let mut reader = BufReader::new(&client);
    let head =
        Vec::from_iter((&mut reader).lines().map_while(Result::ok).take_while(|it| !it.is_empty()));
    let header = |name: &str| {
        let mut headers = head.iter().filter_map(|line| line.split_once(": "));
        headers.find(|it| it.0.eq_ignore_ascii_case(name)).map_or("", |it| it.1)
    };
    let mut body = vec![0; header("content-length").parse().unwrap_or(0)];
    reader.read_exact(&mut body)?;
    let words = Vec::from_iter(head.iter().take(1).flat_map(|line| line.split(' ')));
    let [method, target, _] = words[..] else { return Ok(()) };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let [method, path, query, authorization] =
        [method, path, query, header("authorization")].map(str::to_owned);
    let json = serde_json::from_slice(&body).unwrap_or_default();
    let Answer { status, body } =
        service.lock().unwrap().answer(&Request { method, path, query, authorization, json });
    write!(
        client,
        "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
        body.len()
    )?;
    client.write_all(&body)
}

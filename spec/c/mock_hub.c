// A web server on 127.0.0.1 for the specs, run in a folder of prepared responses. It prints two
// ports, and serves both until its standard input closes.
//
// The response to a GET of /a/b is the whole content of the file `GET_a_b`, and likewise for a HEAD.
// `GET_a_b.1` to `GET_a_b.9` go before it, and are sent once each. If `GET_a_b.rest` exists too, it is
// a named pipe, and what comes through it is sent afterwards. Requests are appended to `log`.
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

static int listen_on_loopback(void) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t size = sizeof address;
  int server = socket(AF_INET, SOCK_STREAM, 0);
  if (server < 0 || bind(server, (struct sockaddr *)&address, size) || listen(server, 16) ||
      getsockname(server, (struct sockaddr *)&address, &size))
    exit(1);
  printf("%d\n", ntohs(address.sin_port));
  return server;
}

static bool send_file(int client, const char *name) {
  char block[1 << 16];
  int file = open(name, O_RDONLY);
  if (file < 0) return false;
  for (ssize_t size; (size = read(file, block, sizeof block)) > 0;)
    if (write(client, block, (size_t)size) != size) break;
  close(file);
  return true;
}

static void serve(int client) {
  char request[8192] = "", method[8], path[256], name[272], other[sizeof name + 8];
  size_t size = 0;
  while (!strstr(request, "\r\n\r\n")) {
    ssize_t got = read(client, request + size, sizeof request - 1 - size);
    if (got <= 0) return;
    size += (size_t)got;
  }
  int log = open("log", O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (log < 0 || write(log, request, size) < 0 || sscanf(request, "%7s %255s", method, path) != 2) return;
  snprintf(name, sizeof name, "%s%s", method, path);
  for (char *slash; (slash = strchr(name, '/'));) *slash = '_';
  for (int number = 1; number <= 9; number++) {
    snprintf(other, sizeof other, "%s.%d", name, number);
    if (rename(other, "once") == 0 && send_file(client, "once")) return;
  }
  snprintf(other, sizeof other, "%s.rest", name);
  if (send_file(client, name)) send_file(client, other);
  else dprintf(client, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
}

int main(void) {
  signal(SIGCHLD, SIG_IGN);
  struct pollfd watched[3] = {{.fd = STDIN_FILENO, .events = POLLIN}};
  for (int i = 1; i < 3; i++) watched[i] = (struct pollfd){listen_on_loopback(), POLLIN, 0};
  fclose(stdout);
  while (poll(watched, 3, -1) > 0 && !watched[0].revents) {
    int client = accept(watched[watched[1].revents ? 1 : 2].fd, NULL, NULL);
    if (client < 0) continue;
    if (fork() == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      serve(client);
      _exit(0);
    }
    close(client);
  }
  return 0;
}

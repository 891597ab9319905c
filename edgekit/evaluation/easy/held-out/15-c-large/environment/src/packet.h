#ifndef PACKET_H
#define PACKET_H

int checksum(const char *text);

#endif

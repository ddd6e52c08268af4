# shellcheck shell=sh
# Installs the packages in /in into the root that it runs in, and then takes out of that root what
# would differ from one run or host to the next. Each line of /in/plan is one call of dpkg.
#
# This text is part of every installed root's key.
set -euf

export PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
export HOME=/tmp TZ=UTC LC_ALL=C.UTF-8 DEBIAN_FRONTEND=noninteractive
export SOURCE_DATE_EPOCH=315532800 FORCE_SOURCE_DATE=1 PYTHONHASHSEED=0 PERL_HASH_SEED=0
# qemu's default Arm processor authenticates pointers, which makes it several times slower.
[ "$1" != aarch64 ] || export QEMU_CPU=cortex-a72

# No service may start.
printf '#!/bin/sh\nexit 101\n' > /usr/sbin/policy-rc.d
chmod +x /usr/sbin/policy-rc.d
mkdir -p /var/lib/dpkg
: >> /var/lib/dpkg/status

# apt has checked the dependencies. Those of the Essential packages form cycles.
while read -r arguments <&3; do
    # shellcheck disable=SC2086
    dpkg --force-depends --force-confold --force-unsafe-io --abort-after=1 --log=/dev/null $arguments 3<&-
done 3< /in/plan

set +f
rm -f /usr/sbin/policy-rc.d /var/lib/dpkg/*-old /var/cache/debconf/*-old

# Logs and scratch files, and caches that hold times or inode numbers.
mkdir -p /var/log
find /var/log ! -type d -delete
find / -xdev \( -type p -o -type s \) -delete
rm -rf /tmp/* /tmp/.[!.]* /var/tmp/* /var/cache/ldconfig/* /var/cache/man/* /var/lib/systemd/catalog/*

# What identifies one machine. A key that every copy of the root shared would be no secret.
rm -f /etc/machine-id /var/lib/dbus/machine-id /var/lib/systemd/random-seed /etc/ssh/ssh_host_*
if [ -e /etc/ssl/certs/ssl-cert-snakeoil.pem ]; then
    find /etc/ssl/certs -lname ssl-cert-snakeoil.pem -delete
    rm -f /etc/ssl/certs/ssl-cert-snakeoil.pem /etc/ssl/private/ssl-cert-snakeoil.key
fi

# A JVM that dumps its classes when it is installed fits the dump to that host. It starts without.
for dump in /usr/lib/jvm/*/lib/*/classes*.jsa; do
    [ ! -e "$dump" ] || dpkg-query --search "$(realpath "$dump")" > /dev/null 2>&1 || rm "$dump"
done

# Java's store of certificates has the time at which each was added, and ends in a checksum.
certificates=/etc/ssl/certs/java/cacerts
if [ -f $certificates ] && [ "$(od -An -N4 -tx1 $certificates)" = " fe ed fe ed" ]; then
    perl -e '
        undef $/;
        my ($head, $count, $entries) = unpack "a8 N a*", <STDIN>;
        my $layout = "(N n/a a8 n/a N/a)$count";
        my @fields = unpack $layout, $entries;
        $fields[5 * $_ + 2] = pack "Q>", 1000 * $ENV{SOURCE_DATE_EPOCH} for 0 .. $count - 1;
        my $store = pack "a8 N $layout", $head, $count, @fields;
        open my $sum, "| sha1sum > /tmp/sum" or die;
        print $sum pack("n*", unpack "C*", "changeit"), "Mighty Aphrodite", $store;
        close $sum and open $sum, "/tmp/sum" or die;
        print $store, pack "H40", <$sum>;
    ' < $certificates > /tmp/certificates
    mv /tmp/certificates $certificates
    rm /tmp/sum
fi

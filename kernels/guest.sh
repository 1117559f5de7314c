# The guest's first process. It does what a boot would, runs the tests as an ordinary user, and powers off.
export PATH=/usr/sbin:/usr/bin
mount -t proc proc /proc
trap 'echo o >/proc/sysrq-trigger; sleep infinity' EXIT
set -e
mount -t sysfs sys /sys
mount -t securityfs security /sys/kernel/security
mount -t devtmpfs dev /dev
mkdir -p /dev/pts /dev/shm
mount -t devpts -o gid=5,mode=620,ptmxmode=666 pts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
chown -R tester: /project /home/tester
hostname guest
ip link set lo up
ip address add 192.0.2.1/32 dev lo  # with only 127.0.0.1, getaddrinfo may leave IPv4 out
sysctl -q -p /usr/lib/sysctl.d/99-protect-links.conf
# The stalled downloads of one test hold more than a small machine allows TCP, which then backs off for minutes.
sysctl -q net.ipv4.tcp_mem='262144 262144 262144'

. /job  # prepares the machine, and sets the arguments for pytest
echo "guest: kernel $(uname -r)"
cd /project
# pytest would compile every installed plugin anew, which is slow here.
setpriv --reuid tester --regid tester --clear-groups \
    env -i HOME=/home/tester PATH=/usr/bin:/bin LANG=C.UTF-8 PYTHONPATH=kernels KERNELS_MACHINE="$machine" \
    PATHGUARD_TEST_PATIENCE=300 \
    setsid --wait /venv/bin/python -m pytest --disable-plugin-autoload -p guest_plugin -p timeout \
    -p no:cacheprovider -qq --timeout=1200 "$@" </dev/null 2>&1 | cat

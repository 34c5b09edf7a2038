# `packaging/build rpm` lays the files out, and defines stage and release_version.
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
# Every rpm since RHEL 7 reads this payload.
%global _binary_payload w7.xzdio
%global _build_id_links none
%global debug_package %{nil}
# The binary is stripped already, and may be for another machine.
%global __os_install_post %{nil}

Name: nodeready
Version: %{release_version}
Release: 1
Summary: Says whether a Kubernetes host can run pods, and why not
License: Apache-2.0
AutoReqProv: no

%description
nodeready watches cgroups, systemd units, the kubelet, the container runtime,
etcd, the control plane, the node's system pods and the host's resources. It
answers on localhost:9440 with 200, or with 503, the cause and its fix.

%install
cp -a '%{stage}/.' '%{buildroot}/'

%files
/usr/bin/nodeready
/usr/lib/systemd/system/*
/usr/share/bash-completion/completions/nodeready
/usr/share/fish/vendor_completions.d/nodeready.fish
/usr/share/zsh/site-functions/_nodeready
%doc /usr/share/doc/nodeready
%doc /usr/share/man/man*/*
%dir /etc/nodeready
%dir /etc/nodeready/conf.d
%config(noreplace) /etc/nodeready/config.toml

# In these scripts, $1 is the number of versions that will be installed afterwards.
%post
if [ "$1" = 1 ]; then
    systemctl --quiet enable nodeready.service || :
fi
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    if [ "$1" = 1 ]; then systemctl start nodeready.service || :; else systemctl try-restart nodeready.service || :; fi
fi

%preun
if [ "$1" = 0 ]; then
    if [ -d /run/systemd/system ]; then
        systemctl stop nodeready.service || :
        nodeready unpublish || :
        # This lets the units that wait go on. Stopping an idle instance would stop those that require it.
        systemctl list-units --plain --no-legend --state=activating 'nodeready-wait@*' | cut -d' ' -f1 | xargs -r systemctl stop || :
    fi
    systemctl --quiet disable nodeready.service || :
fi

%postun
if [ "$1" = 0 ]; then
    rm -rf /run/nodeready
    for gate in /etc/systemd/system/*.d/zz-nodeready-gate.conf; do
        [ -e "$gate" ] || continue
        rm "$gate"
        rmdir --ignore-fail-on-non-empty "$(dirname "$gate")"
    done
    if [ -d /run/systemd/system ]; then systemctl daemon-reload || :; fi
fi

<project default="run">
  <target name="run">
    <javac srcdir="." includeantruntime="false" />
    <java classname="Hello" classpath="." fork="true" failonerror="true" />
  </target>
</project>
